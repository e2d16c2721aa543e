//! Takes keys out of the environment, so that no child process inherits one.
#![allow(unsafe_code)]

use engine::Service;

/// It must be the first thing that `main` does.
pub fn take_keys() {
    for service in Service::ALL {
        if let Some(key) = std::env::var_os(service.variable()).filter(|key| !key.is_empty()) {
            service.adopt(key.to_string_lossy().into_owned());
            // SAFETY: no other thread has been started, so none can be reading the environment.
            unsafe { std::env::remove_var(service.variable()) };
        }
    }
}
