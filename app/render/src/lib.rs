//! Pictures for people and assistants to look at.

pub mod sheet;
mod text;
