//! The loop's extension points. The third, *modify*, is a plain closure over a `Request`.

use std::sync::Arc;

use agent_tools::{AnyTool, Effect, ToolContext, ToolOutput};
use futures_util::future::BoxFuture;

use super::Scope;
use crate::model::{Message, Provider, Request, ToolCall};

/// Changes the history for good.
pub trait Rewrite: Send + Sync + 'static {
    /// The messages that replace the history's, or `None` to leave it.
    fn rewrite<'a>(
        &'a self,
        context: RewriteContext<'a>,
    ) -> BoxFuture<'a, Option<Vec<Arc<Message>>>>;
}

#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct RewriteContext<'a> {
    pub reason: &'a RewriteReason,
    /// The next request as it stands; its `messages` are the history.
    pub request: &'a Request,
    pub provider: &'a dyn Provider,
    pub scope: &'a Scope,
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum RewriteReason {
    BeforeRequest,
    /// The provider refused the request as too large, and perhaps named its window.
    #[non_exhaustive]
    Overflow {
        window: Option<u64>,
    },
    /// A person asked for it, and perhaps said what to keep in view.
    #[non_exhaustive]
    ByHand {
        focus: Option<String>,
    },
}

/// Runs around each call that has been validated and allowed. The first added is outermost.
///
/// ```
/// use agent::tools::ToolOutput;
/// use agent::{Invocation, Middleware, Next};
/// use futures_util::future::BoxFuture;
///
/// struct TellOfErrors;
///
/// impl Middleware for TellOfErrors {
///     fn call<'a>(&'a self, invocation: Invocation, next: Next<'a>) -> BoxFuture<'a, ToolOutput> {
///         Box::pin(async move {
///             let (scope, tool) = (invocation.scope.clone(), invocation.call.name.clone());
///             let output = next.run(invocation).await;
///             if output.is_error {
///                 scope.warn(format!("{tool} failed.")).await;
///             }
///             output
///         })
///     }
/// }
/// ```
pub trait Middleware: Send + Sync + 'static {
    fn call<'a>(&'a self, invocation: Invocation, next: Next<'a>) -> BoxFuture<'a, ToolOutput>;
}

/// A call on its way to its tool.
#[non_exhaustive]
pub struct Invocation {
    pub call: ToolCall,
    pub effects: Vec<Effect>,
    pub context: ToolContext,
    pub scope: Scope,
}

/// The remaining middleware, and then the tool.
#[derive(Clone, Copy)]
pub struct Next<'a> {
    pub(super) middleware: &'a [Arc<dyn Middleware>],
    pub(super) tool: &'a AnyTool,
}

impl Next<'_> {
    pub async fn run(self, invocation: Invocation) -> ToolOutput {
        match self.middleware.split_first() {
            Some((first, middleware)) => first.call(invocation, Next { middleware, ..self }).await,
            None => self.tool.execute(&invocation.call.arguments, invocation.context).await,
        }
    }
}
