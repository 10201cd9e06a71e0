//! A server through its life: started in the background, restarted after a crash, given up on.

use std::sync::{Arc, Weak};

use tokio::sync::Mutex;
use tokio::time::timeout;

use super::connection::{Connection, Greeting};
use super::{Settings, schema};

const MAX_RESTARTS: u32 = 3;
/// Providers refuse requests with many more, and each costs tokens.
const MAX_TOOLS: usize = 500;
const MAX_DESCRIPTION_CHARS: usize = 4_000;

/// One configured server. Its process ends when the last handle is dropped.
pub struct Server {
    settings: Settings,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    link: Link,
    restarts: u32,
    offers: Vec<Arc<Offer>>,
    /// What the user has yet to be told.
    warnings: Vec<String>,
}

#[derive(Default)]
enum Link {
    #[default]
    Unstarted,
    Open(Arc<Connection>),
    Failed(String),
}

/// A server's tool, with a schema that providers take.
pub(super) struct Offer {
    pub(super) name: String,
    pub(super) label: String,
    pub(super) description: String,
    pub(super) schema: serde_json::Value,
}

impl Server {
    /// Returns at once; the server starts on the current tokio runtime.
    pub fn start(settings: Settings) -> Arc<Self> {
        let server = Arc::new(Self { settings, state: Mutex::default() });
        let waiting = Arc::downgrade(&server);
        tokio::spawn(async move {
            if let Some(server) = Weak::upgrade(&waiting) {
                let _ = server.connection().await;
            }
        });
        server
    }

    /// What it was started with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Why it is out of use, if it is. Waits for a start that is under way.
    pub async fn failure(&self) -> Option<String> {
        self.connection().await.err()
    }

    /// Each warning is given once, however many sessions share the server.
    pub async fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().await.warnings)
    }

    /// Ends it and forgets its failures; the next use starts it again.
    pub async fn reset(&self) {
        *self.state.lock().await = State::default();
    }

    /// A server that fails later keeps its tools on offer, so that the request's start stays the same.
    pub(super) async fn offers(&self) -> Vec<Arc<Offer>> {
        let mut state = self.state.lock().await;
        match &state.link {
            Link::Unstarted => self.open(&mut state).await,
            Link::Open(connection) if connection.tools_changed() => {
                if let Ok(Ok(tools)) =
                    timeout(self.settings.startup_timeout, connection.list()).await
                {
                    self.adopt(tools, &mut state);
                }
            }
            _ => {}
        }
        state.offers.clone()
    }

    pub(super) async fn connection(&self) -> Result<Arc<Connection>, String> {
        let mut state = self.state.lock().await;
        match &state.link {
            Link::Unstarted => self.open(&mut state).await,
            Link::Open(closed) if closed.is_closed() && state.restarts < MAX_RESTARTS => {
                state.restarts += 1;
                self.open(&mut state).await;
            }
            Link::Open(closed) if closed.is_closed() => {
                self.give_up(format!("it ended again after {MAX_RESTARTS} restarts"), &mut state);
            }
            _ => {}
        }
        match &state.link {
            Link::Open(connection) => Ok(connection.clone()),
            Link::Failed(why) => Err(why.clone()),
            Link::Unstarted => Err("it has not started".into()),
        }
    }

    /// `initialize` goes first: most servers know it, and some die of, or ignore, anything else.
    async fn open(&self, state: &mut State) {
        let Settings { transport, startup_timeout, .. } = &self.settings;
        let greet = async |greeting| {
            let connection = Connection::open(transport, greeting).await?;
            Ok::<_, String>((connection.list().await?, connection))
        };
        let either = async {
            match greet(Greeting::Initialize).await {
                Err(why) => greet(Greeting::Discover).await.map_err(|_| why),
                opened => opened,
            }
        };
        let late = format!("it was not ready within `startup_timeout` ({startup_timeout:?})");
        match timeout(*startup_timeout, either).await.unwrap_or(Err(late)) {
            Ok((tools, connection)) => {
                state.link = Link::Open(Arc::new(connection));
                self.adopt(tools, state);
            }
            Err(why) => self.give_up(why, state),
        }
    }

    fn give_up(&self, why: String, state: &mut State) {
        let (name, said) = (&self.settings.name, why.trim_end_matches('.'));
        state.warnings.push(format!("MCP server `{name}` failed: {said}. Going on without it."));
        state.link = Link::Failed(why);
    }

    fn adopt(&self, tools: Vec<rmcp::model::Tool>, state: &mut State) {
        let server = &self.settings.name;
        state.warnings.clear();
        state.offers.clear();
        if tools.len() > MAX_TOOLS {
            let count = tools.len();
            let warning = format!("MCP server `{server}` has {count} tools; {MAX_TOOLS} are used.");
            state.warnings.push(warning);
        }
        for tool in tools.into_iter().take(MAX_TOOLS) {
            let name = tool.name.into_owned();
            match schema::adapt(&tool.input_schema) {
                Ok(schema) => {
                    let title = tool.title.as_deref().unwrap_or(&name);
                    let description = tool.description.as_deref().unwrap_or(title);
                    state.offers.push(Arc::new(Offer {
                        label: format!("{server}: {title}"),
                        description: description.chars().take(MAX_DESCRIPTION_CHARS).collect(),
                        name,
                        schema,
                    }));
                }
                Err(why) => state.warnings.push(format!(
                    "Leaving out the tool `{name}` of MCP server `{server}`: its schema {why}."
                )),
            }
        }
    }
}
