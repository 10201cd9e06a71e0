//! The loop: ask the model; with no calls, done; else run them and ask again.

use std::sync::Arc;

use super::ask::{Failure, ask};
use super::inbox::Inbox;
use super::repetition::Repetition;
use super::{
    AgentBuilder, Ending, Entry, EventKind, History, RewriteContext, RewriteReason, Scope,
};
use crate::model::{AssistantMessage, Message, Request, StopReason, Usage};

/// How often one request may be mended, by compaction for one, and sent again.
const MAX_RECOVERIES: usize = 4;

pub(super) struct Conversation<'a> {
    pub(super) agent: &'a AgentBuilder,
    pub(super) scope: &'a Scope,
    pub(super) history: &'a mut History,
}

/// What one turn came to.
enum Turn {
    Answer(String),
    /// Neither text nor a call.
    Empty(StopReason),
    Called,
}

impl Conversation<'_> {
    /// An `Err` is any ending but an answer, so that `?` can leave the loop.
    pub(super) async fn run(mut self, prompt: Option<Message>) -> Result<Ending, Ending> {
        if let Some(answer) = self.open(prompt).await? {
            return Ok(Ending::answered(answer));
        }
        let mut repetition = Repetition::default();
        let mut was_empty = false;
        loop {
            self.scope.take_step()?;
            self.add_reminders().await?;
            self.scope.emit(EventKind::TurnStart).await;
            let mut usage = Usage::default();
            let turn = self.turn(&mut usage, &mut repetition).await;
            self.scope.emit(EventKind::TurnEnd { usage }).await;

            let turn = turn?;
            let steered = self.add_queued(Inbox::take_steering).await?;
            let asked_again = std::mem::replace(&mut was_empty, matches!(turn, Turn::Empty(_)));
            match turn {
                Turn::Empty(reason) if asked_again => return Err(self.empty_twice(reason)),
                Turn::Answer(answer) if !steered => {
                    if !self.add_queued(Inbox::take_follow_up).await? {
                        return Ok(Ending::answered(answer));
                    }
                    self.scope.reset_steps();
                    repetition = Repetition::default();
                }
                _ => {}
            }
        }
    }

    /// Takes up what the last run left, and adds the prompt. With none, the answer may be at hand.
    async fn open(&mut self, prompt: Option<Message>) -> Result<Option<String>, Ending> {
        if prompt.is_none() && self.history.pending_approval().is_some() {
            return self.run_calls(&self.history.open_calls(), false).await;
        }
        self.close_open_calls().await?;
        let Some(prompt) = prompt else {
            let nothing = || Ending::error("There is nothing to go on with.");
            return self
                .history
                .messages()
                .first()
                .map(|_| self.history.answer())
                .ok_or_else(nothing);
        };
        // A new session's first record is its prompt, so that a kill never leaves one without.
        if !self.history.messages().is_empty() {
            self.add_reminders().await?;
        }
        self.add(prompt).await.map(|()| None)
    }

    async fn add_reminders(&mut self) -> Result<(), Ending> {
        for remind in &self.agent.reminders {
            for note in remind(self.history.messages()) {
                self.add(note).await?;
            }
        }
        Ok(())
    }

    async fn turn(
        &mut self,
        usage: &mut Usage,
        repetition: &mut Repetition,
    ) -> Result<Turn, Ending> {
        let reply = self.reply().await?;
        *usage = reply.usage;
        let (text, stop_reason) = (reply.text(), reply.stop_reason);
        let calls: Vec<_> = reply.calls().cloned().collect();
        self.history.end_message(Arc::new(reply.into()), self.scope).await?;

        if calls.is_empty() {
            if text.trim().is_empty() {
                return Ok(Turn::Empty(stop_reason));
            }
            if stop_reason == StopReason::Length {
                self.scope.warn("The reply was cut off by the output limit (--max-tokens).").await;
            }
            return Ok(Turn::Answer(text));
        }
        let first_result = self.history.messages().len();
        if let Some(answer) = self.run_calls(&calls, stop_reason == StopReason::Length).await? {
            return Ok(Turn::Answer(answer));
        }
        if let Some(warning) =
            repetition.observe(&calls, &self.history.messages()[first_result..])?
        {
            self.add(Message::note(warning)).await?;
        }
        Ok(Turn::Called)
    }

    /// Asks the model. A failed or interrupted reply is recorded here, as such.
    async fn reply(&mut self) -> Result<AssistantMessage, Ending> {
        let mut request = self.agent.request(self.history);
        self.offer(&mut request, RewriteReason::BeforeRequest).await?;
        let model = self.agent.provider.model();
        let blank = |reason| AssistantMessage::new(Vec::new(), reason, Usage::default()).by(model);
        let message = Arc::new(blank(StopReason::Stop).into());
        self.scope.emit(EventKind::MessageStart { message }).await;

        let mut recoveries = 0;
        let (unfinished, ending) = loop {
            self.agent.modifiers.iter().for_each(|modify| modify(&mut request));
            match ask(&*self.agent.provider, request, self.scope, true).await {
                Ok(reply) => {
                    self.notice_truncation(&reply).await;
                    return Ok(reply);
                }
                Err(Failure::Provider(error)) => {
                    recoveries += 1;
                    if recoveries > MAX_RECOVERIES || !self.recover(&error).await? {
                        let error_message = Some(error.message.clone());
                        let cancelled = self.scope.is_cancelled();
                        let ending = if cancelled { Ending::interrupted() } else { error.into() };
                        break (
                            AssistantMessage { error_message, ..blank(StopReason::Error) },
                            ending,
                        );
                    }
                    request = self.agent.request(self.history);
                }
                Err(Failure::Cancelled(content)) => {
                    let aborted = AssistantMessage { content, ..blank(StopReason::Aborted) };
                    break (aborted, Ending::interrupted());
                }
            }
        };
        self.history.end_message(Arc::new(unfinished.into()), self.scope).await?;
        Err(ending)
    }

    /// Offers the history to each rewrite hook, and says whether any took it.
    pub(super) async fn rewrite(&mut self, reason: RewriteReason) -> Result<bool, Ending> {
        let mut request = self.agent.request(self.history);
        self.offer(&mut request, reason).await
    }

    /// As [`Self::rewrite`]. `request` is the next one, and is kept up to date.
    async fn offer(
        &mut self,
        request: &mut Request,
        reason: RewriteReason,
    ) -> Result<bool, Ending> {
        let (provider, scope, mut rewritten) = (&*self.agent.provider, self.scope, false);
        for hook in &self.agent.rewrites {
            let context = RewriteContext { reason: &reason, request, provider, scope };
            if let Some(messages) = hook.rewrite(context).await {
                request.messages.clone_from(&messages);
                self.history.commit(Entry::Rewrite { messages }).await?;
                rewritten = true;
            }
        }
        Ok(rewritten)
    }

    async fn add_queued(&mut self, take: fn(&Inbox) -> Vec<Message>) -> Result<bool, Ending> {
        // After a cancel the messages stay queued, for the person to take back.
        let inbox = self.scope.inbox().filter(|_| !self.scope.is_cancelled());
        let messages = inbox.map(take).unwrap_or_default();
        let any = !messages.is_empty();
        for message in messages {
            self.add(message).await?;
        }
        Ok(any)
    }

    pub(super) async fn add(&mut self, message: Message) -> Result<(), Ending> {
        self.history.add(message, self.scope).await
    }

    fn empty_twice(&self, reason: StopReason) -> Ending {
        let advice = match reason {
            StopReason::Length => {
                "It used up its output limit: raise --max-tokens or lower --thinking"
            }
            _ => "Try other words or another model",
        };
        let model = self.agent.provider.model().name();
        Ending::error(format!("{model} sent an empty reply twice. {advice}."))
    }
}
