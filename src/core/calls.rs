//! Runs the calls of one reply, so that each gets exactly one result.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_tools::{AnyTool, Content, Effect, ToolContext, ToolOutput};
use futures_util::{FutureExt, StreamExt, stream};
use tokio::sync::mpsc;

use super::conversation::{Conversation, saving_failed};
use super::{Ending, EventKind, Invocation, Next};
use crate::model::{Message, ToolCall, ToolResultMessage};

const MAX_SIDE_BY_SIDE: usize = 16;
/// How long a cancelled tool has to hand in what it has, before it is dropped.
const CANCEL_GRACE: Duration = Duration::from_secs(2);

const CUT_OFF: &str = "Not run: your reply was cut off by the output limit. Send the call again in \
                       a shorter reply; write a large file in several parts.";
const NOT_STARTED: &str = "Not run: the user interrupted the run before this call.";
const ABANDONED: &str = "Interrupted before it gave a result. It may have run in part, or not at \
                         all; check before you repeat it.";

/// A call that is ready to run, or the result that it gets instead.
type Prepared<'a> = Result<(&'a AnyTool, Vec<Effect>), ToolOutput>;

impl<'a> Conversation<'a> {
    /// Returns the run's answer if a result is one.
    pub(super) async fn run_calls(
        &mut self,
        calls: &[ToolCall],
        cut_off: bool,
    ) -> Result<Option<String>, Ending> {
        let mut answer = None;
        let mut waiting = calls;
        while !waiting.is_empty() {
            // Reads go together; anything else goes alone. A call is prepared only after every
            // earlier write, which may have changed what its paths lead to.
            let mut group = Vec::new();
            for call in waiting {
                let prepared =
                    if cut_off { Err(ToolOutput::error(CUT_OFF)) } else { self.prepare(call) };
                let alone = (prepared.as_ref())
                    .is_ok_and(|(_, effects)| !effects.iter().all(Effect::only_reads));
                if alone && group.is_empty() {
                    self.history.sync().await.map_err(saving_failed)?;
                    group.push((call, prepared));
                    break;
                } else if alone {
                    break;
                }
                group.push((call, prepared));
            }
            let (started, rest) = waiting.split_at(group.len());
            waiting = rest;

            let running: Vec<_> = (group.into_iter())
                .map(|(call, prepared)| self.announce_and_run(call, prepared))
                .collect();
            let outputs: Vec<_> = stream::iter(running).buffered(MAX_SIDE_BY_SIDE).collect().await;
            for (call, output) in started.iter().zip(outputs) {
                let direct = !output.is_error && self.agent.direct.contains(&call.name);
                if answer.is_none() && (direct || output.ends_run) {
                    answer = Some(Content::join_text(&output.content));
                }
                self.add_result(call, output).await?;
            }
        }
        if self.scope.is_cancelled() { Err(Ending::interrupted()) } else { Ok(answer) }
    }

    /// Gives a result to each call that a crash left without one. None is run again.
    pub(super) async fn close_open_calls(&mut self) -> Result<(), Ending> {
        for call in self.history.open_calls() {
            self.add_result(&call, ToolOutput::error(ABANDONED)).await?;
        }
        Ok(())
    }

    fn prepare(&self, call: &ToolCall) -> Prepared<'a> {
        let tool = self.find(&call.name).ok_or_else(|| self.unknown_tool(&call.name))?;
        if let Some(why) = &call.malformed {
            return Err(ToolOutput::error(format!(
                "Invalid arguments for `{}`: {why}. Send the call again with one JSON object.",
                call.name
            )));
        }
        let effects = std::panic::catch_unwind(AssertUnwindSafe(|| tool.effects(&call.arguments)));
        Ok((tool, effects.map_err(crashed)??))
    }

    fn find(&self, name: &str) -> Option<&'a AnyTool> {
        self.agent.tools.iter().find(|tool| tool.name() == name)
    }

    fn unknown_tool(&self, name: &str) -> ToolOutput {
        let names: Vec<_> = self.agent.tools.iter().map(AnyTool::name).collect();
        let name = name[..name.floor_char_boundary(80)].escape_debug();
        ToolOutput::error(if names.is_empty() {
            format!("Unknown tool `{name}`. There are no tools here: answer in text.")
        } else {
            format!("Unknown tool `{name}`. The available tools are: {}.", names.join(", "))
        })
    }

    async fn announce_and_run(&self, call: &ToolCall, prepared: Prepared<'_>) -> ToolOutput {
        let start = EventKind::ToolExecutionStart {
            tool_call_id: call.id.clone(),
            tool_name: call.name.clone(),
            label: self.find(&call.name).map_or(&*call.name, AnyTool::label).into(),
            args: call.arguments.clone(),
        };
        self.scope.emit(start).await;
        let started = Instant::now();
        let output = match prepared {
            _ if self.scope.is_cancelled() => ToolOutput::error(NOT_STARTED),
            Ok((tool, effects)) => self.execute(call, tool, effects).await.bounded(),
            Err(refusal) => refusal.bounded(),
        };
        let end = EventKind::ToolExecutionEnd {
            tool_call_id: call.id.clone(),
            tool_name: call.name.clone(),
            is_error: output.is_error,
            result: output.clone(),
            duration_ms: started.elapsed().as_millis() as u64,
        };
        self.scope.emit(end).await;
        output
    }

    async fn execute(&self, call: &ToolCall, tool: &AnyTool, effects: Vec<Effect>) -> ToolOutput {
        let (sender, mut updates) = mpsc::channel(8);
        let mut context = ToolContext::default();
        context.cancel = self.scope.token().child_token();
        context.seen = self.history.seen();
        context.updates = Some(sender);
        context.host = Some(Arc::new(self.scope.clone()));
        let invocation =
            Invocation { call: call.clone(), effects, context, scope: self.scope.clone() };
        let next = Next { middleware: &self.agent.middleware, tool };
        let mut running = std::pin::pin!(AssertUnwindSafe(next.run(invocation)).catch_unwind());
        let mut given_up = std::pin::pin!(async {
            self.scope.token().cancelled().await;
            tokio::time::sleep(CANCEL_GRACE).await;
        });
        let forward = |partial_result| {
            let (tool_call_id, tool_name) = (call.id.clone(), call.name.clone());
            self.scope.emit(EventKind::ToolExecutionUpdate {
                tool_call_id,
                tool_name,
                partial_result,
            })
        };
        let output = loop {
            tokio::select! {
                biased;
                output = &mut running => break output.unwrap_or_else(crashed),
                () = &mut given_up => break ToolOutput::error(ABANDONED),
                Some(update) = updates.recv() => forward(update).await,
            }
        };
        updates.close();
        while let Ok(update) = updates.try_recv() {
            forward(update).await;
        }
        output
    }

    async fn add_result(&mut self, call: &ToolCall, output: ToolOutput) -> Result<(), Ending> {
        let result = ToolResultMessage::new(call, output.content, output.is_error);
        self.add(Message::ToolResult(ToolResultMessage { details: output.details, ..result })).await
    }
}

fn crashed(panic: Box<dyn std::any::Any + Send>) -> ToolOutput {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    ToolOutput::error(format!(
        "The tool crashed: {}. Try other arguments or another tool.",
        text.unwrap_or("no message")
    ))
}
