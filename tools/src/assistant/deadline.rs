//! Bounds on the time that a call takes.

use std::time::Duration;

use crate::{ToolContext, ToolError};

/// Gives up on `work` at a cancel or after `limit`.
pub(super) async fn within<T>(
    limit: Duration,
    context: &ToolContext,
    work: impl Future<Output = Result<T, ToolError>>,
) -> Result<T, ToolError> {
    match context.cancel.run_until_cancelled(tokio::time::timeout(limit, work)).await {
        Some(Ok(result)) => result,
        Some(Err(_)) => {
            Err(ToolError::new(format!("Stopped at the time limit of {} s.", limit.as_secs_f64())))
        }
        None => Err(ToolError::interrupted()),
    }
}

/// Runs `work` on a thread with room to recurse. Unlike a blocking task, it does not hold up the
/// program's exit once it has been given up on.
pub(super) async fn detached<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, ToolError> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::Builder::new()
        .stack_size(128 << 20)
        .spawn(move || drop(sender.send(work())))
        .map_err(|error| ToolError::new(format!("Could not start a thread: {error}.")))?;
    receiver.await.map_err(|_| ToolError::new("The tool crashed on this input."))
}
