//! A cell without grants. Each operation also runs unconfined, where it must end differently.
//!
//! The errno tells the layer: EACCES is Landlock, ENOSYS the allow-list, and EPERM the cell's own
//! filter. So each of these holds on every kernel, whatever its Landlock ABI.

use std::fs;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use toolcell_harness::{Folder, Mcp, probe};

use crate::Bystander;

#[track_caller]
fn assert_denied(mcp: &mut Mcp, words: &[&str], errno: &str) {
    assert_eq!(probe::confined(mcp, words), errno, "{words:?}");
    assert_control_differs(words, errno);
}

#[track_caller]
fn assert_control_differs(words: &[&str], errno: &str) {
    let control = probe::unconfined(words);
    // A kernel can be built without these. The test guests have them all.
    let optional = ["bpf", "io-uring", "keyctl", "add-key", "perf", "userfaultfd"];
    if control == "ENOSYS" && optional.contains(&words[0]) {
        eprintln!("this kernel lacks {}, so it is closed with or without a cell", words[0]);
        return;
    }
    assert_ne!(control, errno, "{words:?} ends the same way outside a cell");
}

fn serve(folder: &Folder) -> Mcp {
    folder.serve_policy(&probe::tool("probe", ""))
}

#[test]
fn files_outside_the_call_are_shut() {
    let folder = Folder::new();
    let (secret, new) = (folder.write("secret", "text"), folder.path("new"));
    let mut mcp = serve(&folder);
    let own_environment = format!("/proc/{}/environ", mcp.child.id());
    for words in [
        &["read", &secret][..],
        &["read", "/etc/passwd"],
        &["read", &own_environment],
        &["list", &folder.path("")],
        &["append", &secret],
        &["create", &new],
        &["unlink", &new],
        &["mkdir", &new],
        &["rmdir", &new],
        &["symlink", &secret, &folder.path("link")],
        &["rename", &secret, &folder.path("renamed")],
    ] {
        assert_denied(&mut mcp, words, "EACCES");
    }
    let copy = folder.path("copy");
    fs::copy(probe::path(), &copy).unwrap();
    assert_eq!(probe::confined(&mut mcp, &["execute", &copy]), "EACCES");
    assert_eq!(probe::confined(&mut mcp, &["create", "in-the-working-folder"]), "EACCES");
    assert_eq!(probe::confined(&mut mcp, &["list", "."]), "ok");
}

#[test]
fn no_file_can_be_changed_in_the_ways_that_landlock_leaves_open() {
    let folder = Folder::new();
    let (readable, outside) = (folder.write("readable", "text"), folder.write("outside", "text"));
    let mut mcp = folder.serve_policy(&probe::tool("probe", &format!("read = [{readable:?}]")));
    assert_eq!(probe::confined(&mut mcp, &["read", &readable]), "ok");
    let state = |path: &str| {
        fs::metadata(path)
            .map(|file| (file.len(), file.mode(), file.mtime(), file.ctime(), file.ctime_nsec()))
            .unwrap()
    };
    let before = [state(&readable), state(&outside)];
    for (operation, errno) in [
        ("truncate", "EPERM"),
        ("open-truncate", "ENOSYS"),
        ("open-mode-3", "ENOSYS"),
        ("openat2", "ENOSYS"),
        ("chmod", "EPERM"),
        ("fchmod", "EPERM"),
        ("fchmodat", "EPERM"),
        ("utime", "EPERM"),
        ("futime", "EPERM"),
        ("chown", "ENOSYS"),
        ("fchown", "ENOSYS"),
        ("setxattr", "ENOSYS"),
        ("fsetxattr", "ENOSYS"),
        ("removexattr", "ENOSYS"),
        ("file-flags", "ENOSYS"),
        ("flock", "EPERM"),
        ("posix-lock", "EPERM"),
        ("ofd-lock", "EPERM"),
        ("lease", "ENOSYS"),
    ] {
        // Those that start with an f take a descriptor, which the cell gets only for the first.
        for file in
            [&readable, &outside].into_iter().take(if operation.starts_with('f') { 1 } else { 2 })
        {
            assert_eq!(probe::confined(&mut mcp, &[operation, file]), errno, "{operation} {file}");
        }
        assert_control_differs(&[operation, &folder.write(operation, "text")], errno);
    }
    assert_eq!([state(&readable), state(&outside)], before);
}

#[test]
fn a_granted_device_takes_no_commands_where_the_kernel_can_tell() {
    let folder = Folder::new();
    let expected = if crate::landlock_abi() >= 5 { "EACCES" } else { "ENOTTY" };
    assert_eq!(probe::confined(&mut serve(&folder), &["window-size", "/dev/null"]), expected);
}

#[test]
fn no_socket_can_be_used() {
    let folder = Folder::new();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = tcp.local_addr().unwrap().port().to_string();
    let path = folder.path("socket");
    let _named = UnixListener::bind(&path).unwrap();
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&path).unwrap()).unwrap();
    let mut mcp = serve(&folder);
    for words in [
        ["unix", &path],
        ["abstract", &path],
        ["tcp", &port],
        ["udp", &port],
        ["fast-open", &port],
        ["listen", "0"],
    ] {
        assert_denied(&mut mcp, &words, "EPERM");
    }
    for operation in ["mptcp", "netlink", "vsock"] {
        assert_denied(&mut mcp, &[operation], "EPERM");
    }
    assert_denied(&mut mcp, &["datagram-pair"], "ENOSYS");
    assert_eq!(probe::confined(&mut mcp, &["stream-pair"]), "ok");
}

#[test]
fn other_processes_are_out_of_reach() {
    let (folder, bystander) = (Folder::new(), Bystander::start());
    let mut mcp = serve(&folder);
    for operation in ["signal", "signal-thread", "signal-tkill"] {
        assert_denied(&mut mcp, &[operation, &bystander.pid()], "EPERM");
    }
    for operation in [
        "signal-queue",
        "signal-owner",
        "pidfd",
        "prlimit",
        "priority",
        "affinity",
        "scheduler",
        "ptrace",
        "read-memory",
    ] {
        assert_denied(&mut mcp, &[operation, &bystander.pid()], "ENOSYS");
    }
    assert_eq!(probe::confined(&mut mcp, &["signal-itself"]), "ok");
    assert_eq!(probe::confined(&mut mcp, &["own-limit"]), "ok");
    // Not even its own limit on core dumps.
    assert_denied(&mut mcp, &["prlimit", "0"], "ENOSYS");
}

#[test]
fn a_cell_has_threads_but_starts_no_process_and_cannot_slip_away() {
    let folder = Folder::new();
    let mut mcp = serve(&folder);
    assert_eq!(probe::confined(&mut mcp, &["thread"]), "ok");
    for operation in ["fork", "setpgid", "outlive-launcher"] {
        assert_denied(&mut mcp, &[operation], "EPERM");
    }
    for operation in ["setsid", "clone3", "clone-sibling", "clone-namespace"] {
        assert_denied(&mut mcp, &[operation], "ENOSYS");
    }
}

#[test]
fn the_rest_of_the_kernel_is_shut() {
    let folder = Folder::new();
    let mut mcp = serve(&folder);
    assert_denied(&mut mcp, &["shared-memory"], "EPERM");
    for operation in [
        "stack-memory",
        "memfd",
        "sysv-memory",
        "sysv-semaphore",
        "sysv-queue",
        "keyctl",
        "add-key",
        "bpf",
        "io-uring",
        "perf",
        "userfaultfd",
        "unshare",
        "setns",
        "mount",
        "tiocsti",
        "inotify",
    ] {
        assert_denied(&mut mcp, &[operation], "ENOSYS");
    }
}
