//! `subagent`: the model hands a task to a fresh context, and gets only the report.

use std::sync::Arc;

use agent_tools::{Effect, Tool, ToolContext, ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::{Task, Worker, scope_of};
use crate::core::{ApprovalRequest, Outcome};

const MAX_SIDE_BY_SIDE: usize = 4;

/// The tool `subagent`: the model hands a task to a [`Worker`], and gets only the report.
pub struct Subagent {
    /// The first is the default.
    workers: Vec<Arc<dyn Worker>>,
    description: String,
    places: Semaphore,
}

impl Subagent {
    /// `default` takes the tasks for which the model names no agent. Give no worker this tool:
    /// subagents do not nest.
    pub fn new(default: Arc<dyn Worker>) -> Self {
        let description = "Hand a self-contained task to an agent with a fresh context, to keep \
                           yours small. Only its report comes back. Read-only agents run side by \
                           side. Agents:";
        let tool = Self {
            workers: Vec::new(),
            description: description.into(),
            places: Semaphore::new(MAX_SIDE_BY_SIDE),
        };
        tool.with(default)
    }

    /// Offers one more worker, which the model chooses by its name and description.
    pub fn with(mut self, worker: Arc<dyn Worker>) -> Self {
        self.description += &format!("\n- {}: {}", worker.name(), worker.description());
        self.workers.push(worker);
        self
    }

    fn worker(&self, name: Option<&str>) -> Option<&Arc<dyn Worker>> {
        let name = name.filter(|name| !name.is_empty());
        self.workers
            .iter()
            .find(|worker| name.is_none_or(|name| worker.name().eq_ignore_ascii_case(name)))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct SubagentArgs {
    /// All that it needs to know: it sees nothing of this conversation
    task: String,
    /// Default: the first
    agent: Option<String>,
}

impl Tool for Subagent {
    type Args = SubagentArgs;

    fn name(&self) -> &str {
        "subagent"
    }

    fn label(&self) -> &str {
        "Subagent"
    }

    fn description(&self) -> &str {
        &self.description
    }

    fn effects(&self, args: &SubagentArgs) -> Vec<Effect> {
        let writes =
            self.worker(args.agent.as_deref()).is_some_and(|worker| !worker.is_read_only());
        writes.then_some(Effect::Delegate).into_iter().collect()
    }

    async fn execute(
        &self,
        args: SubagentArgs,
        context: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let worker = self.worker(args.agent.as_deref()).ok_or_else(|| {
            let names: Vec<_> = self.workers.iter().map(|worker| worker.name()).collect();
            ToolError::new(format!("There is no such agent. The agents are: {}.", names.join(", ")))
        })?;
        let _place = self.places.acquire().await;
        let scope = scope_of(&context)?.child(worker.name());
        let scope = if worker.is_read_only() { scope.read_only() } else { scope };
        let traced = scope.begin_task(worker.name(), &args.task).await;
        let mut task = Task::new(traced.id(), worker.name(), args.task);
        task.resume = scope.take_handed_over().map(|(_, state)| state).unwrap_or_default();
        let result = worker.work(&task, traced.scope()).await;
        traced.end(1, result.status, &result.output).await;
        match result.status {
            Outcome::Answered => Ok(ToolOutput::text(result.output)),
            Outcome::Paused
                if !worker.is_read_only()
                    && let Ok(request) =
                        ApprovalRequest::deserialize(&result.metadata["approval"]) =>
            {
                scope.hand_over(request, result.metadata);
                Err(ToolError::new(result.output))
            }
            // Others run beside this one, and only one question can wait.
            Outcome::Paused => Err(ToolError::new(format!(
                "{} A read-only subagent cannot wait: make that call yourself.",
                result.output
            ))),
            _ => Err(ToolError::new(format!("The subagent gave no report. {}", result.output))),
        }
    }
}
