//! Length-prefixed messages over a Unix socket, each of which may bring an open file with it.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Well above an 8K picture or a 12-hour record. A broken peer cannot make us take more.
const LARGEST_MESSAGE: usize = 256 << 20;

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    postcard::to_stdvec(message).map_err(io::Error::other)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

pub struct Channel(UnixStream);

impl From<UnixStream> for Channel {
    fn from(socket: UnixStream) -> Self {
        Self(socket)
    }
}

impl From<OwnedFd> for Channel {
    fn from(socket: OwnedFd) -> Self {
        Self(socket.into())
    }
}

impl Channel {
    /// A channel, and its other end to hand to another process.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        UnixStream::pair().map(|(ours, theirs)| (Self(ours), theirs.into()))
    }

    pub fn give_up_after(&self, silence: Duration) -> io::Result<()> {
        self.0.set_read_timeout(Some(silence))?;
        self.0.set_write_timeout(Some(silence))
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.send_bytes(&encode(message)?, None)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        decode(&self.receive_bytes()?.0)
    }

    pub fn send_bytes(&mut self, bytes: &[u8], file: Option<BorrowedFd>) -> io::Result<()> {
        let header = u32::try_from(bytes.len()).map_err(io::Error::other)?.to_le_bytes();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        if file.is_some() {
            ancillary.push(SendAncillaryMessage::ScmRights(file.as_slice()));
        }
        let sent = rustix::io::retry_on_intr(|| {
            sendmsg(self.0.as_fd(), &[IoSlice::new(&header)], &mut ancillary, SendFlags::NOSIGNAL)
        })?;
        self.0.write_all(&header[sent..])?;
        self.0.write_all(bytes)
    }

    pub fn receive_bytes(&mut self) -> io::Result<(Vec<u8>, Option<OwnedFd>)> {
        let mut header = [0; 4];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let received = rustix::io::retry_on_intr(|| {
            recvmsg(self.0.as_fd(), &mut [IoSliceMut::new(&mut header)], &mut ancillary, RecvFlags::CMSG_CLOEXEC)
        })?;
        let file = ancillary.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        self.0.read_exact(&mut header[received.bytes..])?;
        let length = u32::from_le_bytes(header) as usize;
        if length > LARGEST_MESSAGE {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "the message is too large"));
        }
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes)?;
        Ok((bytes, file))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_file_travels_with_its_message() {
        let (mut sender, end) = Channel::pair().unwrap();
        let (mut reader, writer) = io::pipe().unwrap();
        sender.send_bytes(b"here", Some(writer.as_fd())).unwrap();
        drop(writer);
        let (bytes, file) = Channel::from(end).receive_bytes().unwrap();
        std::fs::File::from(file.unwrap()).write_all(&bytes).unwrap();
        assert_eq!(io::read_to_string(&mut reader).unwrap(), "here");
    }

    #[test]
    fn an_absurd_length_is_refused_before_memory_is_taken() {
        let (mut receiver, end) = Channel::pair().unwrap();
        UnixStream::from(end).write_all(&[0xff; 4]).unwrap();
        assert_eq!(receiver.receive_bytes().unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}
