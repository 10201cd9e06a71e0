//! Wires settings, a model, tools and commands into the one `App` that every front end drives.

mod after_edit;
mod builtin_model;
mod commands;
mod config;
mod flags;
#[cfg(feature = "local")]
mod hub_settings;
mod keys;
mod model_list;
mod models;
mod paths;
mod permissions;
mod presets;
mod system_prompt;
mod toolset;
mod trust;

use std::sync::Arc;

use agent_tools::{Shell, Workspace};

use self::after_edit::AfterEdit;
pub(crate) use self::commands::Input;
use self::config::Config;
pub(crate) use self::flags::Flags;
pub(crate) use self::models::Models;
pub use self::models::connect;
use self::paths::Paths;
pub(crate) use self::trust::ProjectConfig;
use self::trust::ReportConfigChanges;
use crate::core::{Agent, Ending, EventKind, History, Limits, Policy, Run, Scope, Severity};
use crate::model::{ModelInfo, Provider, Usage};

/// A flag, a setting or a command that cannot be used as given. The message says what to do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(String);

impl SetupError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

pub(crate) struct App {
    flags: Flags,
    config: Config,
    models: Models,
    paths: Paths,
    workspace: Workspace,
    policy: Policy,
    shell: Shell,
    /// Made once, so that later requests begin as the earlier ones did.
    system: String,
    provider: Arc<dyn Provider>,
    id: String,
    history: History,
    usage: Usage,
    /// What start-up has to tell the user.
    notices: Vec<(Severity, String)>,
}

impl App {
    /// `ask_to_trust` is called if the project has configuration that is not yet trusted.
    pub(crate) fn start(
        flags: Flags,
        ask_to_trust: impl FnOnce(&ProjectConfig) -> bool,
    ) -> Result<Self, SetupError> {
        let paths = Paths::find()?;
        let mut notices = Vec::new();
        let project = ProjectConfig::read(&paths.project);
        let trusted = flags.trust
            || project.is_trusted(&paths)?
            || ask_to_trust(&project) && project.trust(&paths).map(|()| true)?;
        if !trusted {
            let advice = "To use it, pass --trust, or start `agent` here and say yes";
            notices.push((
                Severity::Warning,
                format!("Ignoring {}: this project is not trusted. {advice}.", project.names()),
            ));
        }
        let config = Config::load(&paths, trusted.then_some(&project), &mut notices)?;
        let workspace = paths.workspace(&flags.add_dir)?;
        let mut models = Models::new(&config, &paths)?;
        let provider = models.choose(&flags, &mut notices)?;
        let mut app = Self {
            policy: permissions::policy(&flags, &config, &paths, &workspace, &mut notices)?,
            shell: permissions::shell(&config, &paths, &workspace, &models),
            system: String::new(),
            paths,
            models,
            id: format!("{:012x}", fastrand::u64(..1 << 48)),
            history: History::new(),
            usage: Usage::default(),
            flags,
            config,
            workspace,
            provider,
            notices,
        };
        app.system = app.system_prompt()?;
        // A mistake in `--tools` is reported now, not at the first prompt.
        app.agent()?;
        app.notices.extend(app.unknown_price().map(|warning| (Severity::Warning, warning)));
        Ok(app)
    }

    pub(crate) fn model(&self) -> &ModelInfo {
        self.provider.model()
    }

    pub(crate) fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.policy
    }

    pub(crate) fn take_notices(&mut self) -> Vec<(Severity, String)> {
        std::mem::take(&mut self.notices)
    }

    pub(crate) fn session_event(&self) -> EventKind {
        let cwd = self.workspace.cwd().display().to_string();
        EventKind::Session { id: self.id.clone(), cwd, model: self.model().name() }
    }

    /// Acts on one input. The app comes back with the run's result.
    pub(crate) fn submit(mut self: Box<Self>, input: Input) -> Run<Box<Self>> {
        let mut limits =
            Limits { max_cost: self.max_cost(), spent: self.usage.cost.total, ..Limits::default() };
        limits.max_steps =
            self.flags.max_steps.or(self.config.max_steps).map_or(limits.max_steps, u32::from);
        Run::new(limits, |scope| async move {
            let ending =
                self.handle(input, &scope).await.unwrap_or_else(|error| Ending::error(error.0));
            self.usage += scope.usage();
            (ending, self)
        })
    }

    fn max_cost(&self) -> Option<f64> {
        self.flags.max_cost.or(self.config.max_cost)
    }

    fn unknown_price(&self) -> Option<String> {
        let name = self.model().name();
        (self.max_cost().is_some() && self.model().price.is_none()).then(|| format!(
"The price of {name} is unknown, so --max-cost cannot stop this run. Set `price` under [models.\"{name}\"] in config.toml."))
    }

    async fn handle(&mut self, input: Input, scope: &Scope) -> Result<Ending, SetupError> {
        let prompt = match input {
            Input::Prompt(prompt) => Some(prompt),
            Input::Resume => None,
            Input::Command(command, arguments) => {
                return (command.run)(self, &arguments, scope).await;
            }
        };
        Ok(self.agent()?.run_in(scope, &mut self.history, prompt).await)
    }

    fn agent(&self) -> Result<Agent, SetupError> {
        let (flags, config) = (&self.flags, &self.config);
        let builder = Agent::builder(self.provider.clone())
            .system(&self.system)
            .policy(&self.policy)
            .middleware(ReportConfigChanges(self.paths.project.clone()))
            .middleware(AfterEdit::new(
                &config.after_edit,
                &self.workspace,
                &self.shell,
                &self.policy,
            )?)
            .max_tokens(flags.max_tokens.or(config.max_tokens).map(u32::from))
            .temperature(flags.temperature.or(config.temperature))
            .thinking(flags.thinking.or(config.thinking))
            .cache_key(&self.id);
        Ok(self.tools()?.into_iter().fold(builder, |builder, tool| builder.tool(tool)).build())
    }
}

/// The name among `known` that `given` may be a slip for, as the end of a sentence.
fn did_you_mean<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let given = given.to_lowercase();
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&given, name), name));
    let nearest = scored.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(score, _)| *score > 0.7);
    nearest.map(|(_, name)| format!(" Did you mean `{name}`?")).unwrap_or_default()
}

/// An environment variable, unless it is unset or blank.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
