//! The system calls that each freedom allows. Any other fails as if the kernel had never heard of it, which libraries
//! take in their stride.

use std::collections::BTreeMap;
use std::io;

use libc::*;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::Freedom;

#[rustfmt::skip]
const COMPUTE: &[c_long] = &[
    SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_lseek, SYS_close, SYS_recvfrom, SYS_recvmsg, SYS_sendto,
    SYS_sendmsg, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_ppoll,
    SYS_brk, SYS_mmap, SYS_mremap, SYS_munmap, SYS_mprotect, SYS_madvise,
    SYS_futex, SYS_set_robust_list, SYS_rseq, SYS_sched_yield, SYS_sched_getaffinity, SYS_getcpu, SYS_exit, SYS_exit_group,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_restart_syscall,
    SYS_getpid, SYS_gettid, SYS_getrandom, SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_nanosleep,
    SYS_clock_nanosleep, SYS_uname, SYS_sysinfo,
];
const READ: &[c_long] = &[SYS_openat, SYS_getdents64, SYS_readlinkat, SYS_faccessat, SYS_getcwd];
#[rustfmt::skip]
const RUN: &[c_long] = &[
    SYS_pwrite64, SYS_ftruncate, SYS_fsync, SYS_flock, SYS_mkdirat, SYS_unlinkat, SYS_renameat2, SYS_chdir, SYS_umask,
    SYS_execve, SYS_wait4, SYS_waitid, SYS_setpgid, SYS_set_tid_address, SYS_pipe2, SYS_dup, SYS_dup3, SYS_close_range,
    SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getppid, SYS_pselect6, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait,
    SYS_getsockname, SYS_getpeername, SYS_getsockopt, SYS_shutdown,
    // Without it a library under FFmpeg prints a warning as the worker loads, and yt-dlp no longer knows it for QuickJS.
    SYS_mlock,
    // So that what it starts can confine itself further.
    SYS_prctl, SYS_seccomp, SYS_landlock_create_ruleset, SYS_landlock_add_rule, SYS_landlock_restrict_self,
];
/// The older forms of those, by freedom, which only x86 still has.
#[cfg(target_arch = "x86_64")]
const OLDER: [&[c_long]; 3] = [
    &[SYS_poll],
    &[SYS_access, SYS_readlink, SYS_open, SYS_stat, SYS_lstat],
    &[
        SYS_arch_prctl,
        SYS_dup2,
        SYS_mkdir,
        SYS_rename,
        SYS_renameat,
        SYS_rmdir,
        SYS_unlink,
        SYS_vfork,
        SYS_select,
        SYS_epoll_wait,
    ],
];
/// `renameat`, for which the libc crate has no name there.
#[cfg(not(target_arch = "x86_64"))]
const OLDER: [&[c_long]; 3] = [&[], &[], &[38]];

/// Whether the kernel has seccomp.
pub fn restrict(freedom: Freedom, has_devices: bool) -> io::Result<bool> {
    let program = program(freedom, has_devices).map_err(io::Error::other)?;
    match seccompiler::apply_filter(&program) {
        Err(seccompiler::Error::Seccomp(error)) if matches!(error.raw_os_error(), Some(ENOSYS | EINVAL)) => Ok(false),
        applied => applied.map(|()| true).map_err(io::Error::other),
    }
}

fn program(freedom: Freedom, has_devices: bool) -> Result<BpfProgram, seccompiler::BackendError> {
    let lists = [COMPUTE, READ, RUN].into_iter().zip(OLDER).take(freedom as usize + 1);
    let mut rules =
        BTreeMap::from_iter(lists.flat_map(|(calls, older)| [calls, older].concat()).map(|call| (call, Vec::new())));
    let mut allow = |call: c_long, argument: u8, mask: c_int, values: &[u64]| {
        let condition = |&value| {
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(mask as u32 as u64), value)
        };
        let alternatives = values.iter().map(|value| SeccompRule::new(vec![condition(value)?]));
        alternatives.collect::<Result<_, _>>().map(|alternatives| drop(rules.insert(call, alternatives)))
    };
    // Not the commands that have signals sent to another process.
    allow(SYS_fcntl, 1, !0, &[F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_DUPFD_CLOEXEC].map(|command| command as u64))?;
    if freedom == Freedom::Run {
        let namespaces =
            CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
        allow(SYS_clone, 0, namespaces, &[0])?;
        // A pair of datagram sockets could send to any named one.
        allow(SYS_socketpair, 1, 0xf, &[SOCK_STREAM as u64])?;
        allow(SYS_ioctl, 1, !0, &[FIONBIO, FIOCLEX, FIONCLEX, TCGETS])?;
        // Its own group, and its own limits.
        allow(SYS_kill, 0, !0, &[0])?;
        allow(SYS_prlimit64, 0, !0, &[0])?;
    } else {
        allow(SYS_clone, 0, CLONE_THREAD, &[CLONE_THREAD as u64])?;
        if has_devices {
            // By the letter that each family of requests has: DRM, V4L2 and ALSA.
            allow(SYS_ioctl, 1, 0xff00, &b"dVA".map(|family| u64::from(family) << 8))?;
        }
        // Itself alone, to end at once.
        for call in [SYS_kill, SYS_tgkill] {
            allow(call, 0, !0, &[std::process::id().into()])?;
        }
    }
    SeccompFilter::new(
        rules,
        SeccompAction::Errno(ENOSYS as u32),
        SeccompAction::Allow,
        std::env::consts::ARCH.try_into()?,
    )?
    .try_into()
}
