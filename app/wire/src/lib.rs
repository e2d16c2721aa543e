//! Messages between the processes, and the sockets that carry them.

mod channel;
mod messages;

pub use channel::{Channel, decode, encode};
pub use messages::{
    Charted, DecoderMessage, DecoderRequest, Errand, Framing, Grab, Grabbed, SensesRequest, StreamKind, Supplied,
    SupplyRequest, TextModels, Tracks,
};
