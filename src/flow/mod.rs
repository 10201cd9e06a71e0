//! Work that takes more than one agent run: a state graph, and the plans and teams built on it.

mod ask_user;
mod graph;
mod plan;
mod subagent;
mod team;
mod todo;

pub use ask_user::AskUser;
pub use graph::{END, Graph, GraphBuilder, GraphError, NodeFuture, Step};
pub use plan::Plan;
pub use subagent::Subagent;
pub use team::{AgentWorker, Stage, Task, TaskResult, Team, TeamError, Worker};
pub use todo::Todo;

use agent_tools::{ToolContext, ToolError};

use crate::core::Scope;

fn scope_of(context: &ToolContext) -> Result<Scope, ToolError> {
    Scope::of(context).ok_or_else(|| ToolError::new("This tool works only inside an agent's run."))
}
