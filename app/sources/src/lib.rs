//! What comes with a video besides its picture and sound.

pub mod captions;
