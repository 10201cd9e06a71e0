//! The MCP servers of a session: started early, shared between sessions, and `/mcp`.

use std::sync::{Arc, Mutex, Weak};

use agent_tools::AnyTool;
use agent_tools::internal::mcp::{Server, Settings, tools_of};

use super::mcp_config::{self, Entry};
use super::permissions::inherited;
use super::{App, Config, Models, Paths, ProjectConfig, SetupError, did_you_mean};
use crate::core::{Ending, Scope, Severity};
use crate::lock::lock;

/// Sessions of one process that configure a server alike share one copy of it.
static RUNNING: Mutex<Vec<Weak<Server>>> = Mutex::new(Vec::new());

/// Returns at once. `project` is given only if it is trusted.
pub(super) fn start(
    config: &Config,
    project: Option<&ProjectConfig>,
    paths: &Paths,
    models: &Models,
    notices: &mut Vec<(Severity, String)>,
) -> Vec<Arc<Server>> {
    let entries = mcp_config::entries(config, project, notices);
    let enabled = entries.iter().filter(|(_, entry)| entry.enabled != Some(false));
    let start = |(name, entry): (&String, &Entry)| {
        match entry.settings(name, &paths.project, inherited(config, models)) {
            Ok(settings) => return Some(shared(settings)),
            Err(why) => notices.push((Severity::Warning, mcp_config::ignoring(name, &why))),
        }
        None
    };
    enabled.filter_map(start).collect()
}

fn shared(settings: Settings) -> Arc<Server> {
    let mut running = lock(&RUNNING);
    running.retain(|server| server.strong_count() > 0);
    let same = running.iter().filter_map(Weak::upgrade).find(|one| *one.settings() == settings);
    same.unwrap_or_else(|| {
        let server = Server::start(settings);
        running.push(Arc::downgrade(&server));
        server
    })
}

impl App {
    /// Waits for servers that are still starting, each at most for its `startup_timeout`.
    pub(super) async fn mcp_tools(
        &self,
        scope: &Scope,
        warnings: &mut Vec<String>,
    ) -> Vec<AnyTool> {
        let ready = async {
            let tools = tools_of(&self.mcp).await;
            for server in &self.mcp {
                warnings.extend(server.take_warnings().await);
            }
            tools.into_iter().map(|(_, tool)| tool).collect()
        };
        scope.unless_cancelled(ready).await.unwrap_or_default()
    }
}

/// `/mcp` and `/mcp restart NAME`.
pub(super) async fn command(
    app: &mut App,
    arguments: &str,
    scope: &Scope,
) -> Result<Ending, SetupError> {
    let restarted = match arguments.split_once(char::is_whitespace) {
        None if arguments.is_empty() => None,
        Some(("restart", name)) => Some(named(&app.mcp, name.trim())?),
        _ => return Err(SetupError::new("Write /mcp, or /mcp restart NAME.")),
    };
    let work = async {
        if let Some(server) = restarted {
            server.reset().await;
        }
        Ending::answered(status(&app.mcp).await)
    };
    Ok(scope.unless_cancelled(work).await.unwrap_or_else(Ending::interrupted))
}

fn named<'a>(servers: &'a [Arc<Server>], name: &str) -> Result<&'a Server, SetupError> {
    let found = servers.iter().find(|server| server.settings().name == name);
    found.map(Arc::as_ref).ok_or_else(|| {
        let hint = did_you_mean(name, servers.iter().map(|server| &*server.settings().name));
        SetupError::new(format!("There is no MCP server `{name}`.{hint}"))
    })
}

async fn status(servers: &[Arc<Server>]) -> String {
    if servers.is_empty() {
        return "No MCP servers. Add one with: agent mcp add NAME -- COMMAND".into();
    }
    let (tools, mut lines) = (tools_of(servers).await, Vec::new());
    for server in servers {
        let name = &server.settings().name;
        if let Some(why) = server.failure().await {
            lines.push(format!("{name}: failed: {why}\n  To try again: /mcp restart {name}"));
            continue;
        }
        let own: Vec<_> = tools.iter().filter(|(owner, _)| Arc::ptr_eq(owner, server)).collect();
        let plural = if own.len() == 1 { "" } else { "s" };
        lines.push(format!("{name}: connected, {} tool{plural}", own.len()));
        lines.extend(own.iter().map(|(_, tool)| format!("  {}", tool.name())));
    }
    lines.join("\n")
}
