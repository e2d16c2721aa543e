//! Where things are on the box. `buildroot/` puts them there.

pub const NAME: &str = "video-evidence";
pub const PROGRAM: &str = "/usr/bin/video-evidence";
/// The release's description and key, the self-test, and the models that belong to the system.
pub const SHARE: &str = "/usr/share/video-evidence";
pub const SOCKET: &str = "/run/system.sock";
pub const BOOT: &str = "/boot";
pub const DATA: &str = "/data";
/// What process 1 keeps.
pub const SYSTEM_DATA: &str = "/data/system";
pub const SERVER_DATA: &str = "/data/video-evidence";
pub const MODELS: &str = "/data/models";
pub const MEDIA: &str = "/media";
/// The server's user and group. It is the first user's on most Linux PCs, so their files on a USB disk can be read.
pub const USER: u32 = 1000;
