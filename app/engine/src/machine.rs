//! What the kernel says of the machine: its memory, its heat and its video devices.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use disk::devices::{attribute, entries};
use evidence::decoding::Accelerator;
use serde::{Deserialize, Serialize};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};
use v4l::capability::Flags;

/// A Raspberry Pi slows itself from 80 degrees on, and x86 processors from about 100.
pub const HOT: i32 = if cfg!(target_arch = "x86_64") { 92 } else { 78 };

pub(crate) static PROCESSOR: LazyLock<String> = LazyLock::new(|| {
    let system = System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
    let brand = system.iter().flat_map(System::cpus).next().map_or("", |cpu| cpu.brand().trim());
    format!("{} {brand} {:?}", std::env::consts::ARCH, models::Form::for_this_processor())
});

/// The machine's memory, or as much of it as this process's control group may have.
pub(crate) static MEMORY: LazyLock<u64> = LazyLock::new(|| {
    let (ours, machine) = (sysinfo::Pid::from_u32(std::process::id()), rustix::system::sysinfo());
    let allowed = System::new().ok().and_then(|mut system| {
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[ours]), false, ProcessRefreshKind::nothing());
        Some(system.process(ours)?.cgroup_limits()?.total_memory)
    });
    allowed.filter(|&bytes| bytes > 0).unwrap_or(u64::MAX).min(machine.totalram * u64::from(machine.mem_unit))
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Camera {
    pub device: PathBuf,
    pub name: String,
    /// The number and the name of the sound card in the same plug.
    pub microphone: Option<(u32, String)>,
}

/// In use, and in all.
pub fn memory() -> (u64, u64) {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()));
    system.map_or((0, *MEMORY), |system| (system.used_memory(), system.total_memory()))
}

/// Of its hottest sensor, in degrees Celsius.
pub fn temperature() -> Option<i32> {
    let readings =
        entries("/sys/class/thermal").into_iter().filter_map(|zone| attribute(&zone, "temp").parse::<i32>().ok());
    readings.map(|millidegrees| millidegrees / 1000).filter(|degrees| (1..150).contains(degrees)).max()
}

/// How long a lane rests after so much work: a tenth of it more for each degree, and never longer than it worked.
pub(crate) fn cooling(worked: Duration, temperature: Option<i32>) -> Duration {
    const LONGEST: Duration = Duration::from_secs(10);
    (worked * temperature.map_or(0, |degrees| (degrees + 1 - HOT).clamp(0, 10) as u32) / 10).min(LONGEST)
}

pub(crate) fn accelerators() -> Vec<Accelerator> {
    let is_render_node = |path: &PathBuf| path.to_string_lossy().starts_with("/dev/dri/renderD");
    // An encoder or a scaler is such a device too, but is fed no compressed pictures.
    let decodes = |path: &PathBuf| {
        let offered = v4l::Device::with_path(path).and_then(|device| v4l::video::Output::enum_formats(&device));
        offered.ok().filter(|formats| !formats.is_empty()).is_none_or(|formats| {
            formats.iter().any(|format| format.flags.contains(v4l::format::description::Flags::COMPRESSED))
        })
    };
    let codecs =
        video_devices().filter(|(_, found)| found.capabilities.intersects(Flags::VIDEO_M2M | Flags::VIDEO_M2M_MPLANE));
    let codecs = codecs.map(|(path, _)| path).filter(decodes).map(Accelerator::V4l2);
    entries("/dev/dri").into_iter().filter(is_render_node).map(Accelerator::VaApi).chain(codecs).collect()
}

pub fn cameras() -> Vec<Camera> {
    let films = |(_, found): &(PathBuf, v4l::Capabilities)| {
        found.capabilities.contains(Flags::VIDEO_CAPTURE | Flags::STREAMING)
            && !found.capabilities.contains(Flags::VIDEO_OUTPUT)
    };
    let camera = |(device, found): (PathBuf, v4l::Capabilities)| Camera {
        microphone: microphone_beside(&device),
        name: found.card,
        device,
    };
    video_devices().filter(films).map(camera).collect()
}

fn video_devices() -> impl Iterator<Item = (PathBuf, v4l::Capabilities)> {
    let mut paths = Vec::from_iter(v4l::context::enum_devices().iter().map(|node| node.path().to_owned()));
    paths.sort();
    paths.into_iter().filter_map(|path| Some((path.clone(), v4l::Device::with_path(path).ok()?.query_caps().ok()?)))
}

/// A camera's picture and sound are two interfaces of one USB device.
fn microphone_beside(camera: &Path) -> Option<(u32, String)> {
    let plug = |node: &Path| Some(node.join("device").canonicalize().ok()?.parent()?.to_owned());
    let ours = plug(&Path::new("/sys/class/video4linux").join(camera.file_name()?))?;
    entries("/sys/class/sound").into_iter().filter(|card| plug(card).as_ref() == Some(&ours)).find_map(|card| {
        let number = attribute(&card, "number").parse().ok()?;
        card.join(format!("pcmC{number}D0c")).exists().then(|| (number, attribute(&card, "id")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lane_rests_the_longer_the_hotter_it_is_and_not_at_all_when_cool() {
        let rest = |temperature| cooling(Duration::from_secs(2), temperature).as_millis();
        assert_eq!([None, Some(HOT - 1), Some(HOT), Some(HOT + 4), Some(HOT + 30)].map(rest), [0, 0, 200, 1000, 2000]);
    }
}
