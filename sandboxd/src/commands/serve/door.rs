//! The socket that callers connect to.

use std::cell::RefCell;
use std::fs::{self, Permissions};
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net as blocking;
use std::path::{Path, PathBuf};
use std::task::Poll;

use tokio::net::{UnixListener, UnixStream};

use crate::{During, Fault};

/// It closes as a stop begins, so that nobody waits on a daemon that will not
/// answer, and a successor can start. systemd keeps a socket of its own open.
pub struct Door {
    listener: RefCell<Option<UnixListener>>,
    own_path: Option<PathBuf>,
}

impl Door {
    pub fn open(path: PathBuf) -> Result<Self, Fault> {
        let passed = listenfd::ListenFd::from_env()
            .take_unix_listener(0)
            .during("take the socket from systemd")?;
        let (listener, own_path) = match passed {
            Some(listener) => (listener, None),
            None => (bind(&path)?, Some(path)),
        };
        let listener = listener
            .set_nonblocking(true)
            .and_then(|()| UnixListener::from_std(listener))
            .during("listen")?;
        Ok(Self { listener: Some(listener).into(), own_path })
    }

    pub async fn accept(&self) -> io::Result<UnixStream> {
        poll_fn(|context| match &*self.listener.borrow() {
            Some(listener) => listener.poll_accept(context).map_ok(|(stream, _)| stream),
            None => Poll::Pending,
        })
        .await
    }

    /// Only the first time: after that, the path may be a successor's.
    pub fn close(&self) {
        if let Some((_listener, path)) = self.listener.take().zip(self.own_path.as_ref()) {
            let _ = fs::remove_file(path);
        }
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.close();
    }
}

/// Anyone may connect. The policy says who may call, and the others are told why not.
fn bind(path: &Path) -> Result<blocking::UnixListener, Fault> {
    let bind = || {
        let is_socket = fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket());
        if is_socket
            && blocking::UnixStream::connect(path)
                .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
        {
            fs::remove_file(path)?;
        }
        path.parent().map(fs::create_dir_all).transpose()?;
        let listener = blocking::UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o666)).map(|()| listener)
    };
    bind().during(format_args!("listen on {}", path.display()))
}
