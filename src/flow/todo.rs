//! `todo`: the model's own checklist, shown like a plan.

use agent_tools::{Effect, Tool, ToolContext, ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use super::scope_of;
use crate::core::{EventKind, PlanStep, StepStatus};

#[derive(Default)]
pub struct Todo {
    /// A plan's checklist is on show, and must not be replaced.
    pub(super) muted: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct TodoArgs {
    #[schemars(with = "Vec<Detailed>")]
    steps: Vec<Item>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected {title, status}, with a status of pending, running, done or failed"
)]
enum Item {
    Title(String),
    Detailed(Detailed),
}

#[derive(Deserialize, JsonSchema)]
struct Detailed {
    title: String,
    status: Option<StepStatus>,
}

impl Tool for Todo {
    type Args = TodoArgs;

    fn name(&self) -> &str {
        "todo"
    }

    fn label(&self) -> &str {
        "Checklist"
    }

    fn description(&self) -> &str {
        "Keep a checklist for work of many steps; the user sees it. Send the whole list each time."
    }

    fn effects(&self, _: &TodoArgs) -> Vec<Effect> {
        Vec::new()
    }

    async fn execute(&self, args: TodoArgs, context: ToolContext) -> Result<ToolOutput, ToolError> {
        if self.muted {
            return Ok(ToolOutput::text("The plan has its own checklist. Just do your step."));
        }
        let step = |item| match item {
            Item::Title(title) => PlanStep { title, status: StepStatus::Pending },
            Item::Detailed(Detailed { title, status }) => {
                PlanStep { title, status: status.unwrap_or_default() }
            }
        };
        let steps: Vec<PlanStep> = args.steps.into_iter().map(step).collect();
        let done = steps.iter().filter(|step| step.status == StepStatus::Done).count();
        let summary = format!("{done} of {} done.", steps.len());
        scope_of(&context)?.emit(EventKind::PlanUpdate { steps }).await;
        Ok(ToolOutput::text(summary))
    }
}
