//! The bytes that pass through the daemon: a chunk at a time, never more.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::time::timeout;
use toolcell_proto::MAX_CHUNK_BYTES;

use super::exchange::{Input, Output};
use super::launch::Stdin;
use super::verdict::{Limit, Verdict};
use crate::cells::Cell;
use crate::cells::pipes::receiver;
use crate::{During, Fault};

/// After its reader has ended, a step gets this long and this much output to end by itself.
const LAST_WORDS: (Duration, u64) = (Duration::from_millis(100), 256 << 10);

/// Resolves only if the caller breaks off its input. A tool need not read all of it.
pub async fn feed(
    pipe: io::PipeWriter,
    stdin: Stdin,
    input: &mut Input,
    output: &Output,
) -> Verdict {
    match pour(pipe, stdin, input, output).await {
        Ok(()) => std::future::pending().await,
        Err(verdict) => verdict,
    }
}

async fn pour(
    pipe: io::PipeWriter,
    stdin: Stdin,
    input: &mut Input,
    output: &Output,
) -> Result<(), Verdict> {
    let watched = || pipe::Sender::from_owned_fd(pipe.into()).during("write to the tool");
    match stdin {
        Stdin::Bytes(bytes) if bytes.is_empty() => {}
        Stdin::Bytes(bytes) => _ = watched()?.write_all(&bytes).await,
        Stdin::Caller => {
            let mut pipe = watched()?;
            output.announce().await;
            while let Some(chunk) = input.next().await
                && pipe.write_all(&chunk.map_err(|_| Verdict::Cancelled)?).await.is_ok()
            {
            }
        }
    }
    Ok(())
}

/// Whether a step goes on writing after its reader has ended. Then its pipe is closed, as in a
/// shell, and however a program takes that is no failure. Until then its own exit code counts.
pub async fn outlasts_reader(pipe: OwnedFd, reader: &Cell) -> bool {
    let _ = reader.ended().await;
    let Ok(pipe) = receiver(pipe) else { return false };
    let unread = rustix::io::ioctl_fionread(&pipe).unwrap_or_default();
    let (mut old_and_one_new, mut nowhere) = (pipe.take(unread + 1), tokio::io::sink());
    let _ = tokio::io::copy(&mut old_and_one_new, &mut nowhere).await;
    let (patience, most) = LAST_WORDS;
    let rest = timeout(
        patience,
        tokio::io::copy(&mut old_and_one_new.into_inner().take(most), &mut nowhere),
    )
    .await;
    !matches!(rest, Ok(Ok(length)) if length < most)
}

pub async fn next_chunk(pipe: &pipe::Receiver) -> Result<Option<Bytes>, Fault> {
    // Most chunks are small, and one that waits for a slow reader should hold no more than itself.
    let read = || {
        let mut buffer = [0; MAX_CHUNK_BYTES];
        pipe.try_read(&mut buffer).map(|length| Bytes::copy_from_slice(&buffer[..length]))
    };
    loop {
        // Neither of these yields by itself, and a tool that never stops must not hold the thread.
        tokio::task::consume_budget().await;
        match pipe.readable().await.and_then(|()| read()) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            chunk => {
                return chunk
                    .map(|chunk| (!chunk.is_empty()).then_some(chunk))
                    .during("read the tool's output");
            }
        }
    }
}

pub async fn pass_stdout(
    pipe: pipe::Receiver,
    output: &Output,
    limit: Option<u64>,
    total: &mut u64,
) -> Result<(), Verdict> {
    while let Some(chunk) = next_chunk(&pipe).await? {
        let allowed = chunk.len().min(limit.map_or(usize::MAX, |limit| (limit - *total) as usize));
        *total += allowed as u64;
        output.send_stdout(chunk.slice(..allowed)).await;
        if allowed < chunk.len() {
            return Err(Verdict::Limit(Limit::Output(*total)));
        }
    }
    Ok(())
}
