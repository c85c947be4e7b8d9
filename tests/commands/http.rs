//! A stand-in for a web service, on loopback or a Unix socket. It lives as long as the test binary.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::thread;

/// From a request's path and query to the body of the answer, or `None` for 404.
pub type Routes = fn(path: &str, query: &str) -> Option<String>;

pub fn on_loopback(routes: Routes) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || listener.incoming().flatten().for_each(|it| answer(it, routes)));
    port
}

pub fn on_socket(path: &str, routes: Routes) {
    let listener = UnixListener::bind(path).unwrap();
    thread::spawn(move || listener.incoming().flatten().for_each(|it| answer(it, routes)));
}

fn answer(mut stream: impl Read + Write + Send + 'static, routes: Routes) {
    thread::spawn(move || {
        let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else { return };
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let (status, body) = routes(path, query).map_or((404, String::new()), |body| (200, body));
        let _ = write!(
            stream,
            "HTTP/1.1 {status} \r\nContent-Type: application/json\r\nApi-Version: 1.47\r\n\
             Content-Length: {}\r\nConnection: close\r\n\r\n{body}",
            body.len()
        );
    });
}
