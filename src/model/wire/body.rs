//! A reply's bytes, in as few pieces as their arrival allows.
//!
//! A server sends each event as a chunk of its own. Waking the whole run for each, and the thread
//! for each packet, costs more than reading them does.

use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use async_stream::try_stream;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::stream::BoxStream;
use reqwest::Response;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Fault;
use crate::model::FailureKind;

const BATCH_BYTES: usize = 32 << 10;
/// So many chunks within so short a time are a flood, which is read with pauses to let packets gather.
const FLOOD: (u32, Duration) = (128, Duration::from_millis(32));
const NAP: Duration = Duration::from_millis(1);

static FLOODED: AtomicBool = AtomicBool::new(false);
static NAPPED: Notify = Notify::const_new();

pub(super) type Body = BoxStream<'static, Result<Bytes, BodyError>>;

#[derive(Debug, thiserror::Error)]
pub(super) enum BodyError {
    #[error("the server was silent for {} s (idle_timeout)", .0.as_secs_f64())]
    Silent(Duration),
    #[error("the connection broke in the middle of the reply")]
    Broken,
    #[error("one event is over the limit of 16 MiB. Check the server.")]
    EventTooLarge,
}

impl BodyError {
    pub(super) fn fault(&self) -> Fault {
        match self {
            Self::EventTooLarge => Fault::Other(FailureKind::Fatal, self.to_string()),
            _ => Fault::Broken(self.to_string()),
        }
    }
}

/// For a runtime that is about to go idle. While a flood pauses, a timer would leave the thread to be
/// woken by each packet all the same.
pub(crate) fn nap_if_flooded() {
    if FLOODED.swap(false, Ordering::Relaxed) {
        std::thread::sleep(NAP);
        NAPPED.notify_waiters();
    }
}

/// Fails after `idle` of silence. To drop it closes the connection.
pub(super) fn watched(response: Response, idle: Duration) -> Body {
    let (sender, mut batches) = mpsc::channel(1);
    let gathering = AbortOnDropHandle::new(tokio::spawn(gather(response, sender)));
    Box::pin(try_stream! {
        let _gathering = gathering;
        while let Some(batch) =
            timeout(idle, batches.recv()).await.map_err(|_| BodyError::Silent(idle))?
        {
            yield batch?;
        }
    })
}

async fn gather(mut response: Response, batches: mpsc::Sender<Result<Bytes, BodyError>>) {
    let (mut count, mut since, mut flooded) = (0, Instant::now(), false);
    // What has been read but is in no batch yet.
    let mut next = None;
    loop {
        let mut batch = Vec::new();
        if next.is_none() {
            if flooded {
                FLOODED.store(true, Ordering::Relaxed);
                let _ = timeout(2 * NAP, NAPPED.notified()).await;
            }
            next = Some(response.chunk().await);
        }
        while batch.len() < BATCH_BYTES
            && let Some(Ok(Some(chunk))) = &next
        {
            batch.extend_from_slice(chunk);
            count += 1;
            next = if_at_hand(response.chunk()).await;
        }
        if count >= FLOOD.0 {
            flooded = since.elapsed() < FLOOD.1 * (count / FLOOD.0);
            (count, since) = (0, Instant::now());
        }
        // Nobody listens only once this task is being aborted.
        if !batch.is_empty() {
            let _ = batches.send(Ok(batch.into())).await;
        }
        match next {
            Some(Ok(None)) => return,
            Some(Err(_)) => return drop(batches.send(Err(BodyError::Broken)).await),
            _ => {}
        }
    }
}

/// The output of `future`, unless it takes more than one turn of the other tasks. The connection's
/// task needs that turn to hand over a chunk that it already has.
async fn if_at_hand<T>(future: impl Future<Output = T>) -> Option<T> {
    let (mut future, mut waited) = (std::pin::pin!(future), false);
    std::future::poll_fn(|context| match future.poll_unpin(context) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending if std::mem::replace(&mut waited, true) => Poll::Ready(None),
        Poll::Pending => {
            // `yield_now` would also poll the system's queue.
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await
}
