//! The loop's extension points, and a run that waits for a person.

use std::error::Error;
use std::sync::{Arc, Mutex};

use agent::model::{Message, Provider};
use agent::tools::{Content, Read, ToolOutput, Workspace};
use agent::{
    Agent, AgentBuilder, Answer, EventKind, History, Invocation, Middleware, Mode, Next, Outcome,
    Policy, Rewrite, RewriteContext, Verdict,
};
use futures_util::future::BoxFuture;
use tempfile::TempDir;

const PROMPT: &str = "Read note.txt and tell me the code in it.";
const NOTE: &str = "The code is 5309.\n";

fn reader(provider: Arc<dyn Provider>) -> std::io::Result<(AgentBuilder, TempDir)> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("note.txt"), NOTE)?;
    Ok((
        Agent::builder(provider).tool(Read::new(&Workspace::new(folder.path())?)).max_steps(4),
        folder,
    ))
}

struct FillIn;

impl Rewrite for FillIn {
    fn rewrite<'a>(
        &'a self,
        context: RewriteContext<'a>,
    ) -> BoxFuture<'a, Option<Vec<Arc<Message>>>> {
        let unfilled = context.request.messages[0].text() == "PLACEHOLDER";
        Box::pin(async move { unfilled.then(|| vec![Arc::new(Message::user(PROMPT))]) })
    }
}

/// A rewrite changes the history for good; a modification is for one request.
pub(crate) async fn rewrite_and_modify(provider: Arc<dyn Provider>) -> Result<(), Box<dyn Error>> {
    let (builder, _folder) = reader(provider)?;
    let offered = Arc::new(Mutex::new(Vec::new()));
    let seen = offered.clone();
    let agent = builder.rewrite(FillIn).modify(move |request| {
        let prompt = request.messages[0].text();
        request.messages[0] = Arc::new(Message::user(format!("{prompt} Be brief.")));
        seen.lock().unwrap().push(prompt);
    });
    let history = agent.build().complete(History::new(), "PLACEHOLDER").await.state;
    assert_eq!(
        *offered.lock().unwrap(),
        [PROMPT, PROMPT],
        "each request starts from the rewritten history"
    );
    assert_eq!(history.messages()[0].text(), PROMPT);
    Ok(())
}

/// Decides, once it has the result, that this is the answer.
struct EndOnCode;

impl Middleware for EndOnCode {
    fn call<'a>(&'a self, invocation: Invocation, next: Next<'a>) -> BoxFuture<'a, ToolOutput> {
        Box::pin(async move {
            let output = next.run(invocation).await;
            if Content::join_text(&output.content).contains("code") {
                output.ending_run()
            } else {
                output
            }
        })
    }
}

/// By configuration, and by a decision at run time: either way the model is asked once.
pub(crate) async fn return_directly(provider: Arc<dyn Provider>) -> Result<(), Box<dyn Error>> {
    let (builder, _folder) = reader(provider)?;
    for builder in [builder.clone().return_directly("read"), builder.middleware(EndOnCode)] {
        let finished = builder.build().complete(History::new(), PROMPT).await;
        assert_eq!((finished.ending.answer(), finished.state.messages().len()), (Some(NOTE), 3));
    }
    Ok(())
}

struct Narrate;

impl Middleware for Narrate {
    fn call<'a>(&'a self, invocation: Invocation, next: Next<'a>) -> BoxFuture<'a, ToolOutput> {
        Box::pin(async move {
            let context = invocation.context.clone();
            context.update(ToolOutput::text("opening")).await;
            let output = next.run(invocation).await;
            context.update(ToolOutput::text("closing")).await;
            output
        })
    }
}

/// Updates reach subscribers between a call's start and end, and never reach the model.
pub(crate) async fn middleware(provider: Arc<dyn Provider>) -> Result<(), Box<dyn Error>> {
    let (builder, _folder) = reader(provider)?;
    let mut run = builder.middleware(Narrate).build().run(History::new(), PROMPT);
    let mut seen = Vec::new();
    while let Some(event) = run.next().await {
        match event.kind {
            EventKind::ToolExecutionStart { .. } => seen.push("start".to_owned()),
            EventKind::ToolExecutionUpdate { partial_result, .. } => {
                seen.push(Content::join_text(&partial_result.content))
            }
            EventKind::ToolExecutionEnd { .. } => seen.push("end".into()),
            _ => {}
        }
    }
    println!("{seen:?}");
    assert_eq!(seen, ["start", "opening", "closing", "end"]);
    assert_eq!(run.finish().await.state.messages()[2].text(), NOTE);
    Ok(())
}

/// The run pauses at a call, and later goes on from that call without asking the model again.
pub(crate) async fn interrupt_and_resume(
    provider: Arc<dyn Provider>,
) -> Result<(), Box<dyn Error>> {
    let (builder, folder) = reader(provider)?;
    let policy = Policy::new(&Workspace::new(folder.path())?, Mode::Auto);
    policy.add_rule(Verdict::Ask, "read(note.txt)")?;
    let agent = builder.policy(&policy).build();

    let paused = agent.complete(History::new(), PROMPT).await;
    println!("{}", paused.ending.text);
    assert_eq!(paused.ending.outcome, Outcome::Paused);
    let before = paused.state.messages().to_vec();
    let finished = agent.resume_with(paused.state, Answer::Allow).finish().await;
    assert_eq!(
        (&finished.state.messages()[..2], finished.state.messages()[2].text().as_str()),
        (&before[..], NOTE)
    );
    assert!(finished.ending.answer().is_some_and(|answer| answer.contains("5309")));
    Ok(())
}
