//! The subcommands: each does one thing, prints it and exits.

use std::io::{self, IsTerminal, Read};

use super::report::table;
use super::session_list::Sessions;
use super::{Failure, tell, tell_notices};
use crate::app::{Flags, Models, SetupError};
use crate::model::ModelInfo;

#[derive(clap::Subcommand)]
pub(crate) enum Subcommand {
    /// List models with their limits and prices
    Models {
        /// Words that the name must have
        query: Vec<String>,
        /// First update the list from models.dev
        #[arg(long)]
        refresh: bool,
        /// Ask Ollama, llama.cpp, vLLM and LM Studio what they serve
        #[arg(long, conflicts_with = "refresh")]
        local: bool,
    },
    /// List, search or delete sessions
    Sessions(Sessions),
    /// Draw a session's requests, tools, retries and workers, with time, tokens and cost
    Trace(super::trace::Trace),
    /// Check config, keys, sandbox, terminal and MCP servers, and say how to mend each fault
    Doctor,
    /// Add, list or remove MCP servers
    #[command(subcommand)]
    Mcp(super::mcp::Mcp),
    /// Serve a web page and an HTTP API on this machine
    Serve(super::serve::Serve),
    /// Score models and settings on a folder of tasks
    Eval(super::eval::Eval),
    /// Store a provider's key, typed or piped in
    Login { provider: String },
    /// Remove a stored key
    Logout { provider: String },
}

impl Subcommand {
    pub(crate) async fn run(self, flags: &Flags, json: bool) -> Result<u8, Failure> {
        match self {
            Self::Models { query, local: true, .. } => {
                return local_models(flags, &query.join(" ")).await;
            }
            Self::Models { query, refresh, .. } => {
                let models = models()?;
                if refresh {
                    tell(&format!(
                        "Fetched {} models.",
                        models.refresh().await.map_err(io::Error::other)?
                    ));
                }
                list_models(&models.list(&query.join(" ")))?;
            }
            Self::Sessions(sessions) => sessions.run()?,
            Self::Trace(trace) => trace.run(flags, json)?,
            Self::Doctor => return Ok(super::doctor::run(flags, json).await?),
            Self::Mcp(mcp) => mcp.run(flags)?,
            Self::Serve(serve) => return serve.run(flags).await,
            Self::Eval(eval) => return eval.run(flags, json).await,
            Self::Login { provider } => {
                let models = models()?;
                models.check_provider(&provider)?;
                tell(&models.store_key(&provider, Some(&ask_for_key(&provider)?))?);
            }
            Self::Logout { provider } => tell(&models()?.store_key(&provider, None)?),
        }
        Ok(0)
    }
}

fn models() -> Result<Models, SetupError> {
    let mut notices = Vec::new();
    let models = Models::load(&mut notices);
    tell_notices(&notices);
    models
}

fn ask_for_key(provider: &str) -> Result<String, Failure> {
    let mut typed = String::new();
    if io::stdin().is_terminal() {
        typed = rpassword::prompt_password(format!("API key for {provider} (not shown): "))?;
    } else {
        io::stdin().take(1 << 16).read_to_string(&mut typed)?;
    }
    let key = typed.trim_start_matches('\u{FEFF}').trim();
    if key.is_empty() || !key.chars().all(|character| character.is_ascii_graphic()) {
        return Err(
            SetupError::new("A key is one word of ASCII characters. Nothing was stored.").into()
        );
    }
    Ok(key.into())
}

fn list_models(models: &[ModelInfo]) -> io::Result<()> {
    if models.is_empty() {
        tell("No listed model matches. An unlisted one works all the same: --model PROVIDER/ID.");
        return Ok(());
    }
    let row = |model: &ModelInfo| {
        let abilities = [("images", model.vision), ("thinking", model.reasoning == Some(true))];
        let abilities: Vec<_> =
            abilities.into_iter().filter_map(|(name, has)| has.then_some(name)).collect();
        vec![
            model.name(),
            model.context.to_string(),
            model.max_output.map_or("?".into(), |tokens| tokens.to_string()),
            model.price.map_or("?".into(), |price| price.rates.input.to_string()),
            model.price.map_or("?".into(), |price| price.rates.output.to_string()),
            abilities.join(", "),
        ]
    };
    table(
        &["MODEL", "CONTEXT", "OUTPUT", "$/M IN", "$/M OUT", "TAKES"],
        models.iter().map(row).collect(),
    )
}

async fn local_models(flags: &Flags, query: &str) -> Result<u8, Failure> {
    let mut rows = Vec::new();
    for answer in models()?.ask_local_servers(flags).await? {
        let found = answer.models.inspect_err(|why| tell(&format!("No {}: {why}.", answer.server)));
        for (name, window) in found.into_iter().flatten().filter(|(name, _)| name.contains(query)) {
            rows.push(vec![
                name,
                window.map_or("not loaded".into(), |tokens| tokens.to_string()),
                answer.server.clone(),
            ]);
        }
    }
    if !rows.is_empty() {
        table(&["MODEL", "CONTEXT", "SERVER"], rows)?;
    }
    Ok(0)
}
