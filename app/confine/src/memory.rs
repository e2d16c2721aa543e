//! A cap on a child's memory, and keeping our own small.
#![allow(unsafe_code)]

use std::process::Child;
use std::{fs, io};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

/// For a child that has been given nothing to work on yet. It also leaves no core file, which would hold what it saw.
pub fn cap(child: &Child, bytes: u64) -> io::Result<()> {
    // If the machine runs out all the same, the kernel takes this child first.
    let _ = fs::write(format!("/proc/{}/oom_score_adj", child.id()), "1000");
    let bytes = bytes.min(getrlimit(Resource::Data).current.unwrap_or(u64::MAX));
    [(Resource::Data, bytes), (Resource::Core, 0)].into_iter().try_for_each(|(resource, most)| {
        Ok(prlimit(Some(Pid::from_child(child)), resource, Rlimit { current: Some(most), maximum: Some(most) })
            .map(drop)?)
    })
}

/// By default glibc gives threads heaps of their own, and each stays as large as it ever was.
pub fn share_heaps() {
    // SAFETY: it only sets a number in the allocator, under the allocator's own lock.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 2) };
}

pub fn hand_back_freed() {
    // SAFETY: it touches only memory that is free, under the allocator's own lock.
    unsafe { libc::malloc_trim(0) };
}

/// Hands back what has been freed, and lets go of the code that busier times have paged in.
pub fn trim() {
    hand_back_freed();
    let (maps, program) = (
        fs::read_to_string("/proc/self/maps").unwrap_or_default(),
        fs::read_link("/proc/self/exe").unwrap_or_default(),
    );
    let ours = maps
        .lines()
        .filter(|line| program.to_str().is_some_and(|program| program.len() > 1 && line.ends_with(program)));
    for (start, end) in ours.filter_map(unwritten) {
        // SAFETY: these pages are as the executable's file has them, and are read from it again when they are next touched.
        unsafe { libc::madvise(start as *mut libc::c_void, end - start, libc::MADV_DONTNEED) };
    }
}

/// The range of a mapping of code, or of the constants at the file's start. The loader writes to neither.
fn unwritten(mapping: &str) -> Option<(usize, usize)> {
    let (range, rest) = mapping.split_once(' ')?;
    let (start, end) =
        range.split_once('-').filter(|_| rest.starts_with("r-xp") || rest.starts_with("r--p 00000000 "))?;
    usize::from_str_radix(start, 16).ok().zip(usize::from_str_radix(end, 16).ok())
}
