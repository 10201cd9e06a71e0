//! The server's sessions: one `App` each, lent to one run at a time.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Refusal;
use crate::app::{App, Flags, SetupError, SharedModel};
use crate::core::Control;
use crate::lock::lock;

const MAX_RUNS: usize = 64;
/// Older ones are dropped, and read back from their logs if they are wanted again.
const MAX_IDLE: usize = 32;

pub(super) struct Sessions {
    flags: Flags,
    model: SharedModel,
    places: Arc<Semaphore>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// The least recently used first.
    idle: VecDeque<Box<App>>,
    /// The control is missing until the run begins.
    busy: HashMap<String, Option<Control>>,
}

/// The right to run in one session. Dropping it frees the place, even after a panic.
pub(super) struct Lease {
    sessions: Arc<Sessions>,
    id: String,
    _place: OwnedSemaphorePermit,
}

pub(super) fn start(flags: Flags) -> Result<Box<App>, SetupError> {
    let mut app = App::start(flags, |_| false)?;
    app.attend();
    app.offer_assistant_tools();
    Ok(Box::new(app))
}

impl Sessions {
    pub(super) fn new(flags: Flags, model: SharedModel) -> Self {
        Self { flags, model, places: Arc::new(Semaphore::new(MAX_RUNS)), table: Mutex::default() }
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        lock(&self.table)
    }

    /// The session with this id, or a new one.
    pub(super) async fn lease(
        self: &Arc<Self>,
        id: Option<String>,
    ) -> Result<(Lease, Box<App>), Refusal> {
        let place = self.places.clone().try_acquire_owned().map_err(|_| {
            let message = format!("{MAX_RUNS} runs are under way, which is the limit.");
            Refusal::new(StatusCode::TOO_MANY_REQUESTS, message)
        })?;
        let Some(id) = id else {
            let app = self.open(None).await?;
            return Ok((self.reserve(app.session().id(), place)?, app));
        };
        let lease = self.reserve(&id, place)?;
        let idle = {
            let idle = &mut self.table().idle;
            idle.iter().position(|app| app.session().id() == id).and_then(|at| idle.remove(at))
        };
        let app = match idle {
            Some(app) => app,
            None => self.open(Some(id.clone())).await?,
        };
        // The store also finds a session by the start of its id, under which it is not reserved.
        if app.session().id() != id {
            return Err(Refusal::new(StatusCode::NOT_FOUND, "Give the session's whole id."));
        }
        Ok((lease, app))
    }

    fn reserve(self: &Arc<Self>, id: &str, place: OwnedSemaphorePermit) -> Result<Lease, Refusal> {
        let busy = &mut self.table().busy;
        if busy.contains_key(id) {
            return Err(Refusal::new(StatusCode::CONFLICT, "That session has a run under way."));
        }
        busy.insert(id.into(), None);
        Ok(Lease { sessions: self.clone(), id: id.into(), _place: place })
    }

    async fn open(&self, stored: Option<String>) -> Result<Box<App>, Refusal> {
        let broken = StatusCode::INTERNAL_SERVER_ERROR;
        let status = if stored.is_some() { StatusCode::NOT_FOUND } else { broken };
        let mut flags = self.flags.clone();
        flags.resume = stored;
        let started = tokio::task::spawn_blocking(|| start(flags)).await;
        let started = started.map_err(|panic| Refusal::new(broken, panic))?;
        let mut app = started.map_err(|error| Refusal::new(status, error))?;
        app.adopt_model(&self.model);
        Ok(app)
    }

    pub(super) fn control(&self, id: &str) -> Result<Control, Refusal> {
        let control = self.table().busy.get(id).cloned().flatten();
        control.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "That session has no run."))
    }

    pub(super) fn cancel_all(&self) {
        self.table().busy.values().flatten().for_each(Control::cancel);
    }
}

impl Lease {
    pub(super) fn begin(&self, control: Control) {
        self.sessions.table().busy.insert(self.id.clone(), Some(control));
    }

    pub(super) fn give_back(self, app: Box<App>) {
        let idle = &mut self.sessions.table().idle;
        idle.push_back(app);
        if idle.len() > MAX_IDLE {
            idle.pop_front();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.sessions.table().busy.remove(&self.id);
    }
}
