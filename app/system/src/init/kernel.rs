//! The one request to the kernel that no safe wrapper offers.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

const BLKPG: libc::Ioctl = 0x1269;
const ADD_PARTITION: c_int = 1;

#[repr(C)]
struct Request {
    operation: c_int,
    flags: c_int,
    length: c_int,
    data: *const c_void,
}

#[repr(C)]
struct Partition {
    start: u64,
    length: u64,
    number: c_int,
    unused_names: [u8; 128],
}

/// For the kernel alone: nothing is written. Reading the table again would fail while another partition is mounted.
pub fn add_partition(disk: &File, number: u32, bytes: Range<u64>) -> io::Result<()> {
    let partition = Partition {
        start: bytes.start,
        length: bytes.end - bytes.start,
        number: number as c_int,
        unused_names: [0; 128],
    };
    let request = Request {
        operation: ADD_PARTITION,
        flags: 0,
        length: size_of::<Partition>() as c_int,
        data: (&raw const partition).cast(),
    };
    // SAFETY: both structures have the layout of linux/blkpg.h and outlive the call, which only reads them.
    match unsafe { libc::ioctl(disk.as_raw_fd(), BLKPG, &raw const request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
