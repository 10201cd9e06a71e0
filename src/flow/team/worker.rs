//! The `Worker` trait, what goes to a worker and comes back, and an agent as a worker.

use std::time::{Duration, Instant, SystemTime};

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::core::{Agent, Ending, Entry, History, Outcome, Scope};
use crate::model::{FailureKind, Message};

/// Any code that can do a task. Workers never call each other.
pub trait Worker: Send + Sync + 'static {
    /// What a stage or a model calls it.
    fn name(&self) -> &str;

    /// When to use it, for a model that chooses among workers.
    fn description(&self) -> &str {
        ""
    }

    /// If so, it is run in a read-only scope, and may run beside others.
    fn is_read_only(&self) -> bool {
        false
    }

    /// Does one task. It should end soon once `scope` is cancelled.
    fn work<'a>(&'a self, task: &'a Task, scope: &'a Scope) -> BoxFuture<'a, TaskResult>;
}

/// What a [`Worker`] is given.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Task {
    /// As in its events.
    pub id: String,
    /// The worker's name.
    pub agent: String,
    /// What to do.
    pub instruction: String,
    /// Named texts to work from: the topic, and the outputs of earlier stages.
    pub context: Vec<(String, String)>,
    /// When it was handed out.
    pub created: SystemTime,
    /// The metadata of the result with which this task paused; null for a new task.
    pub resume: Value,
}

impl Task {
    /// A new task with no context.
    pub fn new(
        id: impl Into<String>,
        agent: impl Into<String>,
        instruction: impl Into<String>,
    ) -> Self {
        let (id, agent, instruction) = (id.into(), agent.into(), instruction.into());
        Self {
            id,
            agent,
            instruction,
            context: Vec::new(),
            created: SystemTime::now(),
            resume: Value::Null,
        }
    }

    fn prompt(&self) -> String {
        let context: String =
            self.context.iter().map(|(name, text)| format!("{name}:\n{text}\n\n")).collect();
        (context + &self.instruction).trim().into()
    }
}

/// What a [`Worker`] hands back.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TaskResult {
    /// Which way it ended.
    pub status: Outcome,
    /// The work or, with any other status than `Answered`, the reason.
    pub output: String,
    /// How long the work took; zero unless the worker sets it.
    pub duration: Duration,
    /// A JSON object. A worker that changes files puts their unified diff under `diff`.
    pub metadata: Value,
    /// Whether another attempt could help.
    pub retryable: bool,
}

impl From<Ending> for TaskResult {
    fn from(ending: Ending) -> Self {
        let retryable = ending.outcome == Outcome::Error
            && ending.failure != Some(FailureKind::Auth)
            && !ending.misuse;
        Self {
            status: ending.outcome,
            output: ending.text,
            duration: Duration::ZERO,
            metadata: json!({}),
            retryable,
        }
    }
}

impl TaskResult {
    /// A success.
    pub fn done(output: impl Into<String>) -> Self {
        Ending::answered(output).into()
    }

    /// A failure that is worth another attempt.
    pub fn failed(reason: impl Into<String>) -> Self {
        Ending::error(reason).into()
    }
}

/// An agent that takes each task in a context of its own.
#[must_use]
pub struct AgentWorker {
    name: String,
    description: String,
    agent: Agent,
    read_only: bool,
}

impl AgentWorker {
    /// `name` is what a stage or a model calls it.
    pub fn new(name: impl Into<String>, agent: Agent) -> Self {
        Self { name: name.into(), description: String::new(), agent, read_only: false }
    }

    /// Sets [`Worker::description`].
    pub fn described(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// See [`Worker::is_read_only`].
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }
}

impl Worker for AgentWorker {
    fn name(&self) -> &str {
        &self.name
    }

    fn description(&self) -> &str {
        &self.description
    }

    fn is_read_only(&self) -> bool {
        self.read_only
    }

    fn work<'a>(&'a self, task: &'a Task, scope: &'a Scope) -> BoxFuture<'a, TaskResult> {
        Box::pin(async move {
            let started = Instant::now();
            let mut history: History = Vec::<Entry>::deserialize(&task.resume["entries"])
                .unwrap_or_default()
                .into_iter()
                .collect();
            let prompt = history.messages().is_empty().then(|| Message::user(task.prompt()));
            let mut result = TaskResult::from(self.agent.run_in(scope, &mut history, prompt).await);
            result.duration = started.elapsed();
            let diffs = history.messages().iter().filter_map(|message| match &**message {
                Message::ToolResult(result) => result.details["diff"].as_str(),
                _ => None,
            });
            result.metadata["diff"] = diffs.collect::<String>().into();
            if let Some(request) = history.pending_approval() {
                let asked = Entry::Asked { request: Box::new(request.clone()) };
                result.metadata["entries"] =
                    json!([Entry::Rewrite { messages: history.messages().into() }, asked]);
                result.metadata["approval"] = json!(request);
            }
            result
        })
    }
}
