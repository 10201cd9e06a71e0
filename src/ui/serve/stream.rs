//! Carries one run to one client, at the client's pace.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use serde_json::json;
use tokio::sync::mpsc;

use super::events::{Named, Translator, last};
use super::sessions::Lease;
use crate::app::{App, Input};
use crate::core::{EventKind, Run};
use crate::ui::notice;

/// Beyond these the run waits, so a slow client costs no memory.
const BACKLOG: usize = 16;
/// A client that takes nothing for this long counts as gone.
const STALL_LIMIT: Duration = Duration::from_secs(60);

pub(super) fn respond(
    lease: Lease,
    mut app: Box<App>,
    input: Input,
    task: &str,
) -> impl IntoResponse + use<> {
    let start = json!({ "task": task, "session": app.session().id(), "model": app.model().name() });
    let notices = app
        .take_notices()
        .into_iter()
        .map(|(severity, message)| ("notice", json!({ "severity": severity, "message": message })));
    let opening: Vec<Named> = std::iter::once(("start", start)).chain(notices).collect();
    let run = app.submit(input);
    lease.begin(run.control());

    let (client, mut queue) = mpsc::channel(BACKLOG);
    // A task of its own, so that the run still ends in good order once the client has left.
    tokio::spawn(drive(lease, run, client));
    let frame = |(name, data): Named| {
        Ok::<_, Infallible>(sse::Event::default().event(name).data(data.to_string()))
    };
    let events = async_stream::stream! {
        for event in opening {
            yield frame(event);
        }
        while let Some(event) = queue.recv().await {
            yield frame(event);
        }
    };
    Sse::new(events).keep_alive(KeepAlive::default())
}

async fn drive(lease: Lease, mut run: Run<Box<App>>, client: mpsc::Sender<Named>) {
    let mut translator = Translator::default();
    loop {
        let event = tokio::select! {
            event = run.next() => event,
            () = client.closed() => None,
        };
        let Some(event) = event else { break };
        if let EventKind::Notice { severity, message } = &event.kind {
            notice(*severity, message);
        }
        if let Some(named) = translator.translate(event)
            && client.send_timeout(named, STALL_LIMIT).await.is_err()
        {
            break;
        }
    }
    run.control().cancel();
    let finished = run.finish().await;
    let ending = last(&finished.ending, finished.usage, finished.state.session().id());
    // Before the client hears of the end, so that its next request finds the session free.
    lease.give_back(finished.state);
    let _ = client.send_timeout(ending, STALL_LIMIT).await;
}
