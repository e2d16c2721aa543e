//! The engine's end of the private socket.

use std::fs::File;
use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use evidence::Code;
use wire::Channel;

use crate::api::Request;
use crate::engine::{Engine, handed};

/// Both ends of the socket must agree on the messages.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/7");

pub fn listen(listener: &UnixListener, engine: &Arc<Engine>) {
    let is_owner = |socket: &UnixStream| {
        rustix::net::sockopt::socket_peercred(socket)
            .is_ok_and(|peer| peer.uid == rustix::process::geteuid() || peer.uid.is_root())
    };
    for socket in listener.incoming().flatten().filter(is_owner) {
        let (engine, mut channel) = (engine.clone(), Channel::from(socket));
        std::thread::spawn(move || {
            let (message, file) = channel.receive_bytes()?;
            channel.send_bytes(&answer(&engine, &message, file.map(File::from))?, None)
        });
    }
}

pub fn answer(engine: &Arc<Engine>, message: &[u8], file: Option<File>) -> io::Result<Vec<u8>> {
    if wire::decode::<String>(message)? != VERSION {
        let fault = Code::InternalError
            .because("Another version of video-evidence is running on this data folder; restart it.");
        return wire::encode(&Err::<(), _>(fault));
    }
    let request = wire::decode::<(String, Request)>(message)?.1;
    // Being watched is no reason to stay warm.
    if !matches!(
        request,
        Request::Health | Request::DiskUse { .. } | Request::Activity | Request::Recording | Request::Shelf { .. }
    ) {
        *engine.last_request.lock() = Instant::now();
    }
    catch_unwind(AssertUnwindSafe(|| carry_out(engine, request, file)))
        .unwrap_or_else(|_| wire::encode(&Err::<(), _>(Code::InternalError.because("The call hit a bug."))))
}

fn carry_out(engine: &Arc<Engine>, request: Request, file: Option<File>) -> io::Result<Vec<u8>> {
    match request {
        Request::Pin(video) => wire::encode(&engine.pin(&video)),
        Request::Unpin(video) => wire::encode(&engine.unpin(&video)),
        Request::Delete(video) => wire::encode(&engine.delete(&video)),
        Request::DiskUse { verifies } => wire::encode(&engine.disk_use(verifies)),
        Request::Clean { is_dry_run } => wire::encode(&engine.clean(is_dry_run)),
        Request::BackUp => wire::encode(&handed(file).and_then(|file| engine.back_up(file))),
        Request::Restore { overwrites, streamed } => wire::encode(&handed(file).and_then(|file| match streamed {
            Some(bytes) => engine.restore_stream(file, bytes, overwrites),
            None => engine.restore(file, overwrites),
        })),
        Request::Upload { name, bytes } => {
            wire::encode(&handed(file).and_then(|stream| engine.upload(&name, stream, bytes)))
        }
        Request::AddCaptions(video, captions) => wire::encode(&engine.add_captions(&video, &captions)),
        Request::CheckRoom(bytes) => wire::encode(&engine.store.disk.reserve(bytes).map(drop)),
        Request::Foresee(quotas) => wire::encode(&engine.clean_under(quotas, true)),
        Request::PictureTest => wire::encode(&crate::Result::Ok(engine.check_picture_test())),
        Request::Activity => wire::encode(&crate::Result::Ok(engine.activity())),
        Request::Cancel(video) => {
            engine.stop_work(&video, Code::Cancelled.because("The owner has cancelled this analysis."));
            wire::encode(&crate::Result::Ok(()))
        }
        Request::Shelf { skipped, count } => wire::encode(&engine.shelf(skipped, count)),
        Request::Shelved(video) => wire::encode(&engine.shelved(&video)),
        Request::Unopened { skipped, count } => wire::encode(&engine.some_unopened(skipped, count)),
        Request::Cover(video) => wire::encode(&engine.cover(&video)),
        Request::FileBytes(video, range) => wire::encode(&engine.file_bytes(&video, range)),
        Request::Record(camera, length) => wire::encode(&engine.record_camera(&camera, length)),
        Request::Recording => wire::encode(&crate::Result::Ok(engine.recorder.state())),
        Request::StopRecording => {
            engine.recorder.stop();
            wire::encode(&crate::Result::Ok(()))
        }
        Request::Health => wire::encode(&crate::Result::Ok(engine.health())),
        Request::Start { source, options, refresh } => wire::encode(&engine.start_job(source, file, options, refresh)),
        Request::Find { video, depth } => wire::encode(&engine.find(&video, depth)),
        Request::Open(source, opening) => wire::encode(&engine.open(source, file, opening)),
        Request::Describe(caller, video) => wire::encode(&engine.describe(caller, &video)),
        Request::StartPart { video, part, hearing, speech_engine } => {
            wire::encode(&engine.start_part(&video, part, hearing, speech_engine))
        }
        Request::Wait { job, part, at_most } => wire::encode(&engine.wait(&job, part, at_most)),
        Request::Read(job) => wire::encode(&engine.read(&job)),
        Request::ReadPart(job, part) => wire::encode(&engine.read_part(&job, part)),
        Request::Frames(asked) => wire::encode(&engine.frames(asked)),
        Request::Chart { video, span, track, view } => wire::encode(&engine.chart(&video, span, track, view)),
        Request::Search { caller, query, video, count } => {
            wire::encode(&engine.search(caller, &query, video.as_ref(), count))
        }
        Request::List(caller) => wire::encode(&engine.list(caller)),
        Request::AddFile { name, sidecars } => {
            wire::encode(&handed(file).and_then(|file| engine.add_file(&name, file, &sidecars)))
        }
        Request::AddFolder(folder) => wire::encode(&engine.add_folder(Path::new(&folder))),
        Request::SearchSites(search) => wire::encode(&engine.sites.search(&search)),
        Request::Doctor { live } => wire::encode(&engine.doctor(live)),
        Request::ShowPictureTest => wire::encode(&engine.show_picture_test()),
        Request::AnswerPictureTest(code) => wire::encode(&engine.answer_picture_test(&code)),
        Request::YtDlp => wire::encode(&engine.sites.yt_dlp()),
        Request::UpdateYtDlp(channel) => wire::encode(&engine.sites.update(channel, true)),
        Request::RollBackYtDlp => wire::encode(&engine.sites.roll_back()),
    }
}
