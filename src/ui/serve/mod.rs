//! `agent serve`: runs as server-sent events on loopback, and a page that shows them.

mod events;
mod guard;
mod page;
mod routes;
mod sessions;
mod stream;

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use serde_json::json;
use tokio::net::TcpListener;

use self::guard::Guard;
use self::sessions::Sessions;
use super::{Failure, Signals, tell, tell_notices};
use crate::app::{Flags, SetupError};

/// For cancelled runs to end their commands and record their results.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// The port on 127.0.0.1; 0 takes any that is free
    #[arg(long, default_value_t = 8787)]
    port: u16,
}

impl Serve {
    pub(super) async fn run(self, flags: &Flags) -> Result<u8, Failure> {
        if flags.r#continue || flags.resume.is_some() {
            let advice = "To go on with a session, name it in the request";
            return Err(SetupError::new(format!("serve takes no -c or -r. {advice}.")).into());
        }
        // It reports mistakes in the settings now, and keeps the shared MCP servers running.
        let mut first = sessions::start(flags.clone())?;
        let model = first.model().name();
        tell(&format!("model: {model}"));
        tell_notices(&first.take_notices());
        let about = json!({ "model": model, "cwd": first.workspace().cwd().to_string_lossy() });

        let mut signals = Signals::listen()?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).await;
        let listener = listener.map_err(|error| {
            let port = self.port;
            io::Error::other(format!("Cannot listen on port {port}: {error}. Try another --port."))
        })?;
        let guard = Guard::new()?;
        writeln!(io::stdout(), "http://{}/{}", listener.local_addr()?, guard.link_fragment())?;
        tell("Open that link in a browser. Ctrl+C stops the server.");

        let sessions = Arc::new(Sessions::new(flags.clone(), first.share_model()));
        let router = routes::router(sessions.clone(), guard, about);
        // A token is sent as it comes, not held back to fill a packet.
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let server = axum::serve(listener, router).with_graceful_shutdown(async {
            let _ = stopped.await;
        });
        let server = tokio::spawn(server.into_future());

        signals.next().await;
        sessions.cancel_all();
        drop(stop);
        tokio::select! {
            _ = tokio::time::timeout(SHUTDOWN_PATIENCE, server) => {}
            () = signals.next() => {}
        }
        Ok(0)
    }
}

/// A request that is turned down: `{"error": "…"}` with a status.
struct Refusal(StatusCode, String);

impl Refusal {
    fn new(status: StatusCode, message: impl ToString) -> Self {
        Self(status, message.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}
