//! Messages, the `Provider` trait and the providers.

mod error;
mod info;
mod message;
mod provider;
pub(crate) mod tls;
mod usage;

pub use error::{FailureKind, ProviderError};
pub use info::{ModelInfo, Price};
pub(crate) use message::now_ms;
pub use message::{
    AssistantMessage, Block, Message, Replay, StopReason, ToolCall, ToolResultMessage, UserMessage,
};
pub use provider::{
    Chunk, Delta, Progress, ProgressUnit, Provider, ReplyStream, Request, Thinking, ToolSpec,
};
pub use usage::{Cost, Usage};
