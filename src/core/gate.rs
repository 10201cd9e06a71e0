//! What stands between a call and its tool: lookup, validation, the policy and a person's approval.

use std::panic::AssertUnwindSafe;

use agent_tools::{AnyTool, Effect, Grant, ToolOutput};
use futures_util::FutureExt;

use super::approval::Delegated;
use super::conversation::Conversation;
use super::policy::Decision;
use super::{Answer, ApprovalRequest, Ending, Entry, Outcome, Verdict};
use crate::model::ToolCall;

/// A call that has found its tool and fits its schema.
pub(super) struct Cleared<'a> {
    pub(super) call: ToolCall,
    pub(super) tool: &'a AnyTool,
    pub(super) effects: Vec<Effect>,
    pub(super) decision: Decision,
    /// A person changed its arguments.
    pub(super) edited: bool,
}

/// A call on its way, or the result that it gets instead.
pub(super) type Gated<'a> = Result<Cleared<'a>, ToolOutput>;

impl Cleared<'_> {
    /// Whether it must wait for the calls before it, and those after it for it.
    pub(super) fn is_barrier(&self) -> bool {
        self.decision.verdict == Verdict::Ask || !self.effects.iter().all(Effect::only_reads)
    }
}

impl<'a> Conversation<'a> {
    pub(super) fn gate(&self, call: &ToolCall) -> Gated<'a> {
        let tool = self.find(&call.name).ok_or_else(|| self.unknown_tool(&call.name))?;
        if let Some(why) = &call.malformed {
            return Err(ToolOutput::error(format!(
                "Invalid arguments for `{}`: {why}. Send the call again with one JSON object.",
                call.name
            )));
        }
        let effects = std::panic::catch_unwind(AssertUnwindSafe(|| tool.effects(&call.arguments)))
            .map_err(crashed)??;
        let mut decision = match &self.agent.policy {
            Some(policy) if self.scope.is_read_only() => {
                policy.decide_read_only(&call.name, &effects)
            }
            Some(policy) => policy.decide(&call.name, &effects),
            None => Decision::without_policy(&effects, self.scope.is_read_only()),
        };
        if decision.verdict == Verdict::Deny {
            let advice = "Do not try to get around this; go on without it, or tell the user";
            return Err(ToolOutput::error(format!(
                "Permission denied: {}. {advice}.",
                decision.reason
            )));
        }
        // A question that was put stays open, even if today's rules would not put it.
        if let Some(pending) = self.pending_for(call) {
            (decision.verdict, decision.reason) = (Verdict::Ask, pending.reason.clone());
        }
        Ok(Cleared { call: call.clone(), tool, effects, decision, edited: false })
    }

    /// Asks a person, if the policy wants that. An `Err` ends the run with the call still open.
    pub(super) async fn approve(&mut self, cleared: Cleared<'a>) -> Result<Gated<'a>, Ending> {
        self.resume_delegate(&cleared.call).await?;
        if cleared.decision.verdict != Verdict::Ask || self.scope.is_cancelled() {
            return Ok(Ok(cleared));
        }
        let Cleared { call, tool, effects, decision, .. } = &cleared;
        for effect in effects {
            if let Effect::Command { no_sandbox: Some(why), .. } = effect {
                self.scope
                    .warn_once(
                        "sandbox",
                        format!("There is no sandbox here ({why}), so each command asks first."),
                    )
                    .await;
            }
        }
        let preview = tool.preview(&call.arguments, self.context(decision.grant.clone()));
        let diff = match AssertUnwindSafe(preview).catch_unwind().await {
            Ok(Ok(diff)) => diff,
            // The error may quote the file, which the model has no leave to see.
            Ok(Err(_)) if effects.iter().any(|effect| hidden_by(&decision.grant, effect)) => None,
            Ok(Err(would_fail)) => return Ok(Err(would_fail.into())),
            Err(panic) => return Ok(Err(crashed(panic))),
        };
        let pending = self.pending_for(call).map(|pending| pending.id.clone());
        let mut request = ApprovalRequest {
            tool_call_id: call.id.clone(),
            effects: effects.clone(),
            diff,
            always: decision.remedy.clone(),
            ..ApprovalRequest::question(&call.name, call.arguments.clone(), &decision.reason)
        };
        match pending {
            Some(id) => request.id = id,
            None => {
                self.history.commit(Entry::Asked { request: Box::new(request.clone()) }).await?
            }
        }
        let answer = match self.scope.ask(&request).await {
            // The call gets its result as any other that a cancel overtakes.
            None => return Ok(Ok(cleared)),
            Some(Answer::Pause) => return Err(paused(&request)),
            Some(answer) => answer,
        };
        self.history
            .commit(Entry::Answered { request: request.id, answer: answer.clone() })
            .await?;
        Ok(match answer {
            Answer::Deny(words) | Answer::Reply(words) => Err(ToolOutput::error(format!(
                "Permission denied: this needs approval, as {}, and it was rejected. {words}",
                request.reason
            ))),
            Answer::Edit(arguments) => {
                let call = ToolCall::new(&call.id, &call.name, arguments);
                self.gate(&call).map(|cleared| Cleared { edited: true, ..cleared })
            }
            _ => {
                if let (Some(policy), Answer::Always) = (&self.agent.policy, answer) {
                    for rule in &request.always {
                        if let Err(error) = policy.add_rule(Verdict::Allow, rule) {
                            self.scope.warn(error.to_string()).await;
                        }
                    }
                }
                Ok(cleared)
            }
        })
    }

    /// If the call that has just returned was a subagent that paused, the run pauses with it.
    pub(super) async fn pause_with_delegate(&mut self, call: &ToolCall) -> Result<(), Ending> {
        let Some((mut request, state)) = self.scope.take_handed_over() else { return Ok(()) };
        let ending = paused(&request);
        request.delegated = Some(Delegated { call: call.id.clone(), state });
        self.history.commit(Entry::Asked { request: Box::new(request) }).await?;
        Err(ending)
    }

    /// The subagent puts its question again, so here it counts as settled.
    async fn resume_delegate(&mut self, call: &ToolCall) -> Result<(), Ending> {
        let Some(mut request) = self.history.pending_approval().cloned() else { return Ok(()) };
        let Some(delegated) =
            request.delegated.take().filter(|delegated| delegated.call == call.id)
        else {
            return Ok(());
        };
        self.history
            .commit(Entry::Answered { request: request.id.clone(), answer: Answer::Pause })
            .await?;
        self.scope.hand_over(request, delegated.state);
        Ok(())
    }

    pub(super) fn find(&self, name: &str) -> Option<&'a AnyTool> {
        self.agent.tools.iter().find(|tool| tool.name() == name)
    }

    fn pending_for(&self, call: &ToolCall) -> Option<&ApprovalRequest> {
        self.history
            .pending_approval()
            .filter(|pending| pending.tool_call_id == call.id && pending.delegated.is_none())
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
}

fn paused(request: &ApprovalRequest) -> Ending {
    Ending::new(
        Outcome::Paused,
        format!("Paused: `{}` needs approval, as {}.", request.tool_name, request.reason),
    )
}

fn hidden_by(grant: &Grant, effect: &Effect) -> bool {
    let Effect::Write { path, .. } = effect else { return false };
    grant.unreadable.iter().any(|pattern| pattern.matches(path))
}

pub(super) fn crashed(panic: Box<dyn std::any::Any + Send>) -> ToolOutput {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    ToolOutput::error(format!(
        "The tool crashed: {}. Try other arguments or another tool.",
        text.unwrap_or("no message")
    ))
}
