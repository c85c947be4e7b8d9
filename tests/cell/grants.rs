//! Each grant opens what it names, and the rest stays shut.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::{SocketAddr, UnixListener};

use serde_json::json;
use toolcell_harness::{Daemon, Folder, Mcp, assert_contains, probe};

use crate::{Bystander, landlock_abi};

#[track_caller]
fn expect(mcp: &mut Mcp, cases: &[(&[&str], &str)]) {
    for (words, result) in cases {
        assert_eq!(probe::confined(mcp, words), *result, "{words:?}");
    }
}

/// Serves the probe with one grant, and checks that it has opened none of the `others`.
#[track_caller]
fn serve(folder: &Folder, grant: &str, opens: &[&str]) -> Mcp {
    let mut mcp = folder.serve_policy(&probe::tool("probe", grant));
    assert_rest_is_shut(folder, &mut mcp, opens);
    mcp
}

#[track_caller]
fn assert_rest_is_shut(folder: &Folder, mcp: &mut Mcp, opens: &[&str]) {
    let (file, bystander) = (folder.write("ungranted", "text"), Bystander::start());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    let socket = folder.path("ungranted.sock");
    let _ = fs::remove_file(&socket);
    let _unix = UnixListener::bind(&socket).unwrap();
    for words in [
        ["read", &file],
        ["append", &file],
        ["truncate", &file],
        ["chmod", &file],
        ["flock", probe::path()],
        ["tcp", &port],
        ["udp", &port],
        ["unix", &socket],
        ["fork", "0"],
        ["signal", &bystander.pid()],
        ["setsid", "0"],
    ] {
        if !opens.contains(&words[0]) {
            let result = probe::confined(mcp, &words);
            assert!(["EACCES", "EPERM", "ENOSYS"].contains(&&*result), "{words:?} gave {result}");
        }
    }
}

/// A list that this kernel cannot enforce must not load.
#[track_caller]
fn assert_needs_any(folder: &Folder, grant: &str) {
    let policy = folder.write_policy(&probe::tool("probe", grant));
    assert_contains(&folder.run("sandboxd", &["check", &policy]).failure(), "\"any\"");
}

#[test]
fn read_opens_a_tree_for_reading() {
    let folder = Folder::new();
    let (inner, secret) = (folder.write("tree/deep/.file", "text"), folder.write("secret", "text"));
    symlink(&secret, folder.path("tree/link")).unwrap();
    fs::copy(probe::path(), folder.path("tree/program")).unwrap();
    expect(
        &mut serve(&folder, "read = [\"tree\"]", &[]),
        &[
            (&["read", &inner], "ok"),
            (&["list", &folder.path("tree/deep")], "ok"),
            (&["read", &folder.path("tree/link")], "EACCES"),
            (&["append", &inner], "EACCES"),
            (&["unlink", &inner], "EACCES"),
            (&["execute", &folder.path("tree/program")], "EACCES"),
        ],
    );
}

#[test]
fn write_opens_a_tree_for_plain_files() {
    let folder = Folder::new();
    let (tree, secret) = (folder.mkdir("tree"), folder.write("secret", "text"));
    let at = |name| format!("{tree}/{name}");
    fs::copy(probe::path(), at("program")).unwrap();
    expect(
        &mut serve(&folder, "write = [\"tree\"]", &[]),
        &[
            (&["create", &at("a")], "ok"),
            (&["create", &at("a")], "ok"),
            (&["read", &at("a")], "ok"),
            (&["mkdir", &at("deep")], "ok"),
            (&["rename", &at("a"), &at("b")], "ok"),
            (&["link", &at("b"), &at("deep/b")], if landlock_abi() >= 2 { "ok" } else { "EXDEV" }),
            (&["truncate", &at("b")], if landlock_abi() >= 3 { "ok" } else { "EPERM" }),
            (&["rename", &at("b"), &folder.path("b")], "EACCES"),
            (&["link", &secret, &at("stolen")], "EXDEV"),
            (&["symlink", &secret, &at("link")], "ok"),
            (&["append", &at("link")], "EACCES"),
            (&["unlink", &at("b")], "ok"),
            (&["create-setuid", &at("c")], "ENOSYS"),
            (&["mkfifo", &at("c")], "ENOSYS"),
            (&["reserve-disk", &at("c")], "ENOSYS"),
            (&["execute", &at("program")], "EACCES"),
        ],
    );
}

#[test]
fn tmp_is_private_and_is_removed() {
    let folder = Folder::new();
    let mut mcp = serve(&folder, "tmp = true", &[]);
    let temporary = |mcp: &mut Mcp| {
        let environment = probe::confined(mcp, &["environment"]);
        environment
            .lines()
            .find_map(|line| line.strip_prefix("TMPDIR="))
            .expect("TMPDIR")
            .to_string()
    };
    let (first, second) = (temporary(&mut mcp), temporary(&mut mcp));
    assert_ne!(first, second);
    assert!(!fs::exists(&first).unwrap());
    expect(
        &mut mcp,
        &[(&["create", &format!("{first}-beside")], "EACCES"), (&["create-temporary"], "ok")],
    );
}

#[test]
fn tmp_is_removed_however_deep_and_no_link_in_it_is_followed() {
    let folder = Folder::new();
    let (kept, tmp) = (folder.write("outside/kept", "text"), folder.mkdir("tmp"));
    let policy =
        folder.write_policy(&probe::tool("probe", "tmp = true\nlimits = { timeout = \"120s\" }"));
    let mut mcp = Mcp::connect(
        folder.command("toolcell", &["serve", "--policy", &policy]).env("TMPDIR", &tmp),
    );
    expect(&mut mcp, &[(&["nest", "3000", &folder.path("outside")], "ok")]);
    let scratch = fs::read_dir(tmp).unwrap().next().unwrap().unwrap().path();
    let left: Vec<_> =
        fs::read_dir(scratch).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left, ["empty"]);
    assert!(fs::exists(kept).unwrap());
}

#[test]
fn exec_starts_only_the_listed_programs() {
    let folder = Folder::new();
    let (listed, other) = (folder.path("listed"), folder.path("other"));
    for copy in [&listed, &other] {
        // A copy that this process had open for writing could be busy in a sibling test's child.
        toolcell_harness::Ran::of(std::process::Command::new("cp").args([probe::path(), copy]))
            .success();
    }
    expect(
        &mut serve(&folder, &format!("exec = [{listed:?}]"), &["fork"]),
        &[
            (&["fork"], "ok"),
            (&["execute", &listed], "ok"),
            (&["execute", &other], "EACCES"),
            (&["signal-child"], if landlock_abi() >= 6 { "ok" } else { "EPERM" }),
            (&["clone-sibling"], "ENOSYS"),
            (&["clone-namespace"], "ENOSYS"),
            (&["setpgid"], "EPERM"),
        ],
    );
}

#[test]
fn tcp_opens_connections_and_no_way_around_its_list() {
    let folder = Folder::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    let cases: &[(&[&str], &str)] = &[
        (&["tcp", &port], "ok"),
        (&["fast-open", &port], "ENOSYS"),
        (&["mptcp"], "ENOSYS"),
        (&["netlink"], "ENOSYS"),
        (&["vsock"], "ENOSYS"),
        (&["packet"], "ENOSYS"),
        (&["listen", "0"], "ENOSYS"),
        (&["read", "/etc/hosts"], if fs::exists("/etc/hosts").unwrap() { "ok" } else { "ENOENT" }),
    ];
    expect(&mut serve(&folder, "network = { tcp = \"any\" }", &["tcp"]), cases);
    let list = format!("network = {{ tcp = [{port}] }}");
    if landlock_abi() >= 4 {
        expect(&mut serve(&folder, &list, &[]), cases)
    } else {
        assert_needs_any(&folder, &list)
    }
}

#[test]
fn unix_opens_sockets_by_path() {
    let folder = Folder::new();
    let path = folder.path("socket");
    let _named = UnixListener::bind(&path).unwrap();
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&path).unwrap()).unwrap();
    expect(
        &mut serve(&folder, "network = { unix = \"any\" }", &["unix"]),
        &[(&["unix", &path], "ok")],
    );
    let list = format!("network = {{ unix = [{path:?}] }}");
    if landlock_abi() >= 9 {
        expect(
            &mut serve(&folder, &list, &[]),
            &[(&["unix", &path], "ok"), (&["abstract", &path], "EPERM")],
        );
    } else {
        assert_needs_any(&folder, &list);
    }
}

#[test]
fn dns_opens_udp_to_port_53_alone_where_the_kernel_can() {
    let folder = Folder::new();
    let opens: &[&str] = if landlock_abi() >= 10 { &[] } else { &["udp"] };
    // Connecting a UDP socket sends nothing.
    expect(&mut serve(&folder, "network = { dns = true }", opens), &[(&["udp", "53"], "ok")]);
}

#[test]
fn the_bind_that_dns_opens_takes_no_chosen_port_and_makes_no_socket_file() {
    let folder = Folder::new();
    let tree = folder.mkdir("tree");
    let (tcp, udp) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let [tcp_port, udp_port] =
        [tcp.local_addr(), udp.local_addr()].map(|address| address.unwrap().port().to_string());
    let shut_from = |abi| if landlock_abi() >= abi { "EACCES" } else { "EADDRINUSE" };
    let grants = "write = [\"tree\"]\nnetwork = { dns = true, tcp = \"any\", unix = \"any\" }";
    expect(
        &mut folder.serve_policy(&probe::tool("probe", grants)),
        &[
            (&["bind-tcp", &tcp_port], shut_from(4)),
            (&["bind-udp", &udp_port], shut_from(10)),
            (&["bind-unix", &format!("{tree}/socket")], "EACCES"),
        ],
    );
}

#[test]
fn locks_and_metadata_open_just_their_calls() {
    let folder = Folder::new();
    let file = folder.write("file", "text");
    expect(
        &mut serve(&folder, "read = [\"file\"]\nallow = [\"locks\"]", &["flock"]),
        &[(&["flock", &file], "ok"), (&["posix-lock", &file], "ok"), (&["lease", &file], "ENOSYS")],
    );
    expect(
        &mut serve(&folder, "allow = [\"metadata\"]", &["chmod"]),
        &[
            (&["chmod", &file], "ok"),
            (&["utime", &file], "ok"),
            (&["chmod-setuid", &file], "ENOSYS"),
            (&["chown", &file], "ENOSYS"),
            (&["setxattr", &file], "ENOSYS"),
        ],
    );
}

#[test]
fn one_tools_grants_do_not_pass_to_the_next_call_of_the_same_program() {
    let folder = Folder::new();
    let granted = probe::tool("granted", "allow = ['locks', 'metadata']\nread = ['.']\nexec = []");
    let mut mcp = folder.serve_policy(&(granted + &probe::tool("probe", "")));
    assert_eq!(mcp.call("granted", probe::arguments(&["flock", probe::path()])).output(), "ok\n");
    assert_rest_is_shut(&folder, &mut mcp, &[]);
}

#[test]
fn the_daemon_refuses_its_own_cells_as_callers() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, &probe::tool("probe", "network = { unix = \"any\" }"));
    let mut mcp = folder.serve(&["--socket", &daemon.socket]);
    assert_eq!(probe::unconfined(&["greeted", &daemon.socket]), "ok");
    expect(&mut mcp, &[(&["greeted", &daemon.socket], "ECONNRESET")]);
}

/// A tool that passes its path parameter to the probe, last and unused, so that it is granted.
fn with_path(folder: &Folder, parameter: &str) -> Mcp {
    let tool = probe::tool("probe", &format!("params.path = {{ required = true, {parameter} }}"));
    let tool = tool.replace("\"{{words}}\"", "\"{{words}}\", \"{{path}}\"");
    folder.serve_policy(&format!("[roots.data]\npath = \"data\"\nwritable = true\n{tool}"))
}

fn ask(mcp: &mut Mcp, path: &str, words: &[&str]) -> String {
    mcp.call("probe", json!({"words": words, "path": path})).output().trim_end().into()
}

#[test]
fn a_file_parameter_opens_that_file_and_not_the_one_beside_it() {
    let folder = Folder::new();
    let (named, beside) = (folder.write("data/a.json", "1"), folder.write("data/b.json", "2"));
    let mut mcp = with_path(&folder, "type = \"file\"");
    assert_eq!(ask(&mut mcp, "a.json", &["read", &named]), "ok");
    for words in [["read", &beside], ["append", &named], ["list", &folder.path("data")]] {
        assert_eq!(ask(&mut mcp, "a.json", &words), "EACCES", "{words:?}");
    }
    fs::rename(&named, folder.path("data/old.json")).unwrap();
    folder.write("data/a.json", "3");
    assert_eq!(ask(&mut mcp, "a.json", &["read", &named]), "ok");
    assert_eq!(ask(&mut mcp, "a.json", &["read", &folder.path("data/old.json")]), "EACCES");
}

#[test]
fn a_dir_parameter_opens_as_much_as_its_access() {
    let folder = Folder::new();
    let (inside, beside) = (folder.write("data/one/file", "1"), folder.write("data/two/file", "2"));
    for (access, expected) in [
        ("list", ["ok", "EACCES", "EACCES"]),
        ("read", ["ok", "ok", "EACCES"]),
        ("write", ["ok"; 3]),
    ] {
        let hidden = if access == "list" { "" } else { ", hidden = true" };
        let mut mcp = with_path(&folder, &format!("type = \"dir\", access = \"{access}\"{hidden}"));
        let attempts = [["list", &folder.path("data/one")], ["read", &inside], ["append", &inside]];
        assert_eq!(attempts.map(|words| ask(&mut mcp, "one", &words)), expected, "{access}");
        assert_eq!(ask(&mut mcp, "one", &["read", &beside]), "EACCES");
        assert_eq!(ask(&mut mcp, "one", &["list", &folder.path("data")]), "EACCES");
    }
}

#[test]
fn a_grant_follows_its_path_when_the_folder_is_replaced_between_calls() {
    let folder = Folder::new();
    let inside = folder.write("data/one/file", "old");
    let mut mcp = with_path(&folder, "type = \"dir\", access = \"read\", hidden = true");
    assert_eq!(ask(&mut mcp, "one", &["read", &inside]), "ok");
    fs::rename(folder.path("data/one"), folder.path("moved")).unwrap();
    folder.write("data/one/file", "new");
    assert_eq!(ask(&mut mcp, "one", &["read", &folder.path("moved/file")]), "EACCES");
    assert_eq!(ask(&mut mcp, "one", &["read", &inside]), "ok");
    folder.mkdir("data/two");
    assert_eq!(ask(&mut mcp, "two", &["read", &inside]), "EACCES");
}

#[test]
fn a_new_file_is_all_that_its_tool_can_leave_in_the_root() {
    let folder = Folder::new();
    let existing = folder.write("data/existing", "text");
    let mut mcp = with_path(&folder, "type = \"new_file\"");
    assert_eq!(ask(&mut mcp, "made", &["create"]), "ok");
    assert_eq!(fs::read_to_string(folder.path("data/made")).unwrap(), "made");
    assert_eq!(fs::metadata(folder.path("data/made")).unwrap().mode() & 0o7777, 0o640);
    for (path, words, cause) in [
        ("made", &["create"][..], "exists already"),
        (".hidden", &["create"], "hidden"),
        ("../escaped", &["create"], "outside"),
        ("link", &["symlink", &existing], "regular file"),
        ("folder", &["mkdir"], "regular file"),
        ("other", &["create", &folder.path("data/other")], "is not there"),
    ] {
        assert_contains(&mcp.call("probe", json!({"words": words, "path": path})).error(), cause);
    }
    assert_eq!(fs::read_dir(folder.path("data")).unwrap().count(), 2);
}
