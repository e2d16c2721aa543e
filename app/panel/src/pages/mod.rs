//! One module for each page. A form posts to its own page, with `act` naming what is to be done.

pub mod appliance;
pub mod connect;
pub mod entry;
pub mod home;
pub mod library;
pub mod maintenance;
pub mod media;
pub mod settings;
pub mod video;

fn unknown_act() -> evidence::Fault {
    evidence::Code::InvalidArgument.because("That form is out of date; reload the page.")
}
