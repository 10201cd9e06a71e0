//! What a run tells its subscribers. Events only inform; the journal is the record.

use std::sync::Arc;

use agent_tools::ToolOutput;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ApprovalRequest, Outcome, TaskReport};
use crate::model::{Delta, Message, Progress, Usage};

/// Serializes to one line of `--json`.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Event {
    #[serde(flatten)]
    pub kind: EventKind,
    /// The subagent or worker that this is from; `None` for the main agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Arc<str>>,
    /// The task of that subagent or worker, since several of one name may run at once.
    #[serde(rename = "agentTask", skip_serializing_if = "Option::is_none")]
    pub task: Option<Arc<str>>,
}

impl From<EventKind> for Event {
    fn from(kind: EventKind) -> Self {
        Self { kind, agent: None, task: None }
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum EventKind {
    /// The first line of `--json`.
    #[non_exhaustive]
    Session {
        id: String,
        cwd: String,
        model: String,
    },
    #[non_exhaustive]
    AgentStart,
    /// A turn is one model request and its calls.
    #[non_exhaustive]
    TurnStart,
    #[non_exhaustive]
    MessageStart {
        message: Arc<Message>,
    },
    #[non_exhaustive]
    MessageUpdate {
        assistant_message_event: Delta,
    },
    #[non_exhaustive]
    MessageEnd {
        message: Arc<Message>,
    },
    #[non_exhaustive]
    ToolExecutionStart {
        tool_call_id: String,
        tool_name: String,
        label: String,
        args: Value,
    },
    #[non_exhaustive]
    ToolExecutionUpdate {
        tool_call_id: String,
        tool_name: String,
        partial_result: ToolOutput,
    },
    #[non_exhaustive]
    ToolExecutionEnd {
        tool_call_id: String,
        tool_name: String,
        result: ToolOutput,
        is_error: bool,
        duration_ms: u64,
    },
    #[non_exhaustive]
    TurnEnd {
        usage: Usage,
    },
    /// The request failed and will be sent again. The updates since `MessageStart` are void.
    #[non_exhaustive]
    AutoRetryStart {
        attempt: u32,
        max_attempts: u32,
        delay_ms: u64,
        error_message: String,
    },
    #[non_exhaustive]
    AutoRetryEnd {
        attempt: u32,
        success: bool,
    },
    /// `reason` is `threshold`, `overflow`, `images` or `manual`.
    #[non_exhaustive]
    CompactionStart {
        reason: String,
    },
    /// With an error, the history is as it was.
    #[non_exhaustive]
    CompactionEnd {
        tokens_before: u64,
        tokens_after: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        error_message: Option<String>,
    },
    /// The messages that wait to enter the run.
    #[non_exhaustive]
    QueueUpdate {
        steering: Vec<String>,
        follow_up: Vec<String>,
    },
    /// The whole checklist: of a plan, or the model's own.
    #[non_exhaustive]
    PlanUpdate {
        steps: Vec<PlanStep>,
    },
    /// A plan's step, a team's worker or a subagent begins.
    #[non_exhaustive]
    TaskStart {
        task_id: String,
        name: String,
        title: String,
    },
    #[non_exhaustive]
    TaskEnd {
        task_id: String,
        name: String,
        status: StepStatus,
        attempts: u32,
        duration_ms: u64,
        usage: Usage,
        #[serde(skip_serializing_if = "Option::is_none")]
        error_message: Option<String>,
    },
    /// All of a team's tasks, when it ends.
    #[non_exhaustive]
    TeamTrace {
        tasks: Vec<TaskReport>,
    },
    /// A state graph enters a node.
    #[non_exhaustive]
    NodeStart {
        flow: String,
        node: &'static str,
    },
    #[non_exhaustive]
    NodeEnd {
        flow: String,
        node: &'static str,
    },
    /// The run waits until this is answered.
    ApprovalRequest(Box<ApprovalRequest>),
    Progress(Progress),
    #[non_exhaustive]
    Notice {
        severity: Severity,
        message: String,
    },
    /// Always the last event of a run.
    #[non_exhaustive]
    AgentEnd {
        outcome: Outcome,
        usage: Usage,
        #[serde(skip_serializing_if = "Option::is_none")]
        answer: Option<String>,
        /// Why there is no answer.
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    Info,
    Warning,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlanStep {
    pub title: String,
    pub status: StepStatus,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum StepStatus {
    #[default]
    Pending,
    Running,
    Done,
    Failed,
}
