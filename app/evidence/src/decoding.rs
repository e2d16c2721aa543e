//! Hardware decoders, and the kinds of picture that one can be trusted with.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

crate::named! {
    /// A codec, in 4:2:0 at eight bits or at ten.
    #[derive(PartialOrd, Ord)]
    pub enum Coding ("coding") {
        #[default]
        H264 = "h264",
        Hevc = "hevc",
        Vp9 = "vp9",
        Av1 = "av1",
        Hevc10 = "hevc-10",
        Av1Ten = "av1-10",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Accelerator {
    /// A render node.
    VaApi(PathBuf),
    /// A memory-to-memory device.
    V4l2(PathBuf),
}

/// The decoder for each coding that has passed its trial.
pub type Acceleration = BTreeMap<Coding, Accelerator>;

impl Accelerator {
    pub fn device(&self) -> &Path {
        let (Self::VaApi(device) | Self::V4l2(device)) = self;
        device
    }
}

impl fmt::Display for Accelerator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", if let Self::VaApi(_) = self { "VA-API" } else { "V4L2" }, self.device().display())
    }
}
