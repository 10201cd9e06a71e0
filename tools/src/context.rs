//! What a running call is given besides its arguments.

use std::any::Any;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{Grant, SeenFiles, ToolOutput};

/// The default is a call that nobody watches or cancels.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ToolContext {
    /// A tool should return soon after this fires, with what it has so far.
    pub cancel: CancellationToken,
    pub grant: Grant,
    /// The files whose present content the model knows.
    pub seen: Arc<SeenFiles>,
    /// Where [`Self::update`] sends to.
    pub updates: Option<mpsc::Sender<ToolOutput>>,
    /// The caller's own state, for tools that know its type. The agent's core puts its `Scope` here.
    pub host: Option<Arc<dyn Any + Send + Sync>>,
}

impl ToolContext {
    /// Shows the user what the call has so far. The model sees only the final result.
    pub async fn update(&self, partial: ToolOutput) {
        if let Some(updates) = &self.updates {
            // Nobody listening is no reason to stop the work.
            let _ = updates.send(partial).await;
        }
    }
}
