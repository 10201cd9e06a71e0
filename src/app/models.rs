//! From a name such as `anthropic/ID` to a provider.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;

use super::keys::Keys;
use super::log_file::{self, Level};
use super::presets::{Preset, Presets};
use super::{Config, Flags, Paths, SetupError, blocking, builtin_model, secrets, variable};
use crate::core::Severity;
use crate::model::catalogue::Catalogue;
use crate::model::wire::DEFAULT_IDLE_TIMEOUT;
use crate::model::{ModelInfo, Price, Provider, Remote, fetch};

pub(super) const BUILT_IN: &str = "local";
pub(super) const GENERIC: &str = "openai-compatible";

/// The provider that `agent --model NAME --base-url URL` would use, with the user's config and keys.
pub fn connect(name: &str, base_url: Option<&str>) -> Result<Arc<dyn Provider>, SetupError> {
    let mut models = Models::load(&mut Vec::new())?;
    models.point(name, base_url)?;
    models.connect(name)
}

#[derive(Clone)]
pub(crate) struct Models {
    pub(super) config: Config,
    pub(super) presets: Presets,
    pub(super) keys: Keys,
    cache: PathBuf,
}

impl Models {
    /// For work outside any project.
    pub(crate) fn load(notices: &mut Vec<(Severity, String)>) -> Result<Self, SetupError> {
        let paths = Paths::find()?;
        Self::new(&Config::load(&paths, None, notices)?, &paths)
    }

    pub(super) fn new(config: &Config, paths: &Paths) -> Result<Self, SetupError> {
        let presets = Presets::new(&config.providers)?;
        let mut models = Self {
            config: config.clone(),
            presets,
            keys: Keys::new(paths),
            cache: paths.cache.clone(),
        };
        // The config's address is for the config's model: another vendor's key must not go there.
        let model =
            config.model.as_deref().filter(|name| models.presets.find(split(name).0).is_ok());
        models.point(model.unwrap_or(GENERIC), config.base_url.as_deref())?;
        for preset in &mut models.presets.0 {
            preset.base_url =
                preset.base_url_env.as_deref().and_then(variable).or(preset.base_url.take());
        }
        Ok(models)
    }

    /// The name of the model to start with.
    pub(super) fn choose(
        &mut self,
        flags: &Flags,
        notices: &mut Vec<(Severity, String)>,
    ) -> Result<String, SetupError> {
        let named = self.named(flags).map(|(name, _)| name);
        let base_url = flags.base_url.clone().or_else(|| variable("AGENT_BASE_URL"));
        let name = match named.map_or_else(|| self.first_with_key(), |name| Ok(Some(name)))? {
            Some(name) => name,
            None if base_url.is_some() => {
                return Err(SetupError::new(format!(
                    "--base-url needs a model: add --model {GENERIC}/ID."
                )));
            }
            None => {
                let notice = "No API key was found, so this is the built-in starter model. For a \
                              stronger one, set a key such as ANTHROPIC_API_KEY or \
                              OPENAI_API_KEY, or run `agent login PROVIDER`.";
                notices.push((Severity::Info, notice.into()));
                BUILT_IN.into()
            }
        };
        self.point(&name, base_url.as_deref())?;
        Ok(name)
    }

    /// The model that the user has named, and by what.
    pub(super) fn named(&self, flags: &Flags) -> Option<(String, &'static str)> {
        let ways = [
            (flags.model(), "--model"),
            (variable("AGENT_MODEL"), "AGENT_MODEL"),
            (self.config.model.clone(), "`model` in config.toml"),
        ];
        ways.into_iter().find_map(|(name, by)| Some((name?, by)))
    }

    fn first_with_key(&self) -> Result<Option<String>, SetupError> {
        let usable = || self.presets.0.iter().filter(|preset| preset.default_model.is_some());
        let mut found =
            usable().find(|preset| preset.key_env.iter().any(|name| variable(name).is_some()));
        if found.is_none() {
            let stored = self.keys.stored_for()?;
            found = usable()
                .find(|preset| preset.key_command.is_some() || stored.contains(&preset.name));
        }
        Ok(found.map(|preset| preset.name.clone()))
    }

    /// Gives the provider of the model `name` another address.
    pub(super) fn point(&mut self, name: &str, base_url: Option<&str>) -> Result<(), SetupError> {
        base_url.inspect(|url| secrets::learn_from_url(url));
        let (provider, _) = split(name);
        if let Some(base_url) = base_url.filter(|_| provider != BUILT_IN) {
            let provider = self.presets.find(provider)?.name.clone();
            for preset in self.presets.0.iter_mut().filter(|preset| preset.name == provider) {
                (preset.base_url, preset.older_base_url) = (Some(base_url.into()), None);
            }
        }
        Ok(())
    }

    /// For use within a run, which must go on drawing and taking keys while a `key_command` waits.
    pub(super) async fn connect_aside(&self, name: &str) -> Result<Arc<dyn Provider>, SetupError> {
        let (models, name) = (self.clone(), name.to_owned());
        blocking(move || models.connect(&name)).await
    }

    pub(super) fn connect(&self, name: &str) -> Result<Arc<dyn Provider>, SetupError> {
        let (provider, id) = split(name);
        if provider == BUILT_IN {
            let id = if id.is_empty() { builtin_model::DEFAULT_ID } else { id };
            log_file::write(
                Level::Info,
                "model",
                || json!({ "model": format!("{BUILT_IN}/{id}") }),
            );
            return builtin_model::connect(id, &self.cache).map_err(SetupError::new);
        }
        let preset = self.presets.find(provider)?;
        let provider = &preset.name;
        let lacks = |what: String| SetupError::new(format!("{provider} needs {what}."));
        let id = Some(id).filter(|id| !id.is_empty()).or(preset.default_model.as_deref());
        let id = id.ok_or_else(|| lacks(format!("a model's id: --model {provider}/ID")))?;
        let base_url = preset.base_url.as_deref().map(str::trim);
        let base_url =
            base_url.ok_or_else(|| lacks("its server's address: add --base-url URL".into()))?;
        if !reqwest::Url::parse(base_url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
        {
            return Err(lacks("a base URL that begins with http:// or https://".into()));
        }

        let by_variable =
            preset.key_env.first().map(|name| format!("set {name} or ")).unwrap_or_default();
        let how_to_add = format!("{by_variable}run `agent login {provider}`");
        let found = self.keys.find(preset)?;
        log_file::write(Level::Info, "model", || {
            let (model, key_from) = (format!("{provider}/{id}"), found.as_ref().map(|it| &it.1));
            json!({ "model": model, "endpoint": fetch::shown(base_url), "keyFrom": key_from })
        });
        let (key, advice) = match found {
            Some((key, source)) => (Some(key), format!("Check {source}")),
            None if preset.needs_key() => return Err(lacks(format!("a key: {how_to_add}"))),
            None => (None, format!("No key was sent: {how_to_add}")),
        };
        let mut remote =
            Remote::new(preset.protocol, base_url, self.describe(&self.catalogue(), preset, id))
                .key(key)
                .key_advice(advice)
                .quirks(preset.quirks.clone())
                .idle_timeout(self.config.idle_timeout.unwrap_or(DEFAULT_IDLE_TIMEOUT));
        for (header, value) in &preset.headers {
            remote = remote.header(header, value);
        }
        for (header, name) in &preset.headers_env {
            remote = remote
                .header(header, variable(name).ok_or_else(|| lacks(format!("{name} to be set")))?);
        }
        Ok(Arc::new(remote))
    }

    pub(super) fn catalogue_file(&self) -> PathBuf {
        self.cache.join("catalogue.tsv")
    }

    pub(super) fn catalogue(&self) -> Catalogue {
        Catalogue::new(std::fs::read_to_string(self.catalogue_file()).ok())
    }

    /// The catalogue's facts, under the user's.
    pub(super) fn describe(&self, catalogue: &Catalogue, preset: &Preset, id: &str) -> ModelInfo {
        let listed = [Some(&preset.name), preset.like.as_ref()]
            .into_iter()
            .flatten()
            .find_map(|name| catalogue.find(name, id));
        let mut model = ModelInfo {
            provider: preset.name.clone(),
            ..listed.unwrap_or_else(|| ModelInfo::new("", id))
        };
        if preset.server.is_some() {
            model.price = Some(Price::default());
        }
        if let Some(facts) = self.config.models.get(&model.name()).cloned() {
            model.context = facts.context.map_or(model.context, u64::from);
            model.max_output = facts.max_output.map(u32::from).or(model.max_output);
            model.vision = facts.vision.unwrap_or(model.vision);
            model.temperature = facts.temperature.unwrap_or(model.temperature);
            model.reasoning = facts.reasoning.or(model.reasoning);
            model.efforts = facts.efforts.unwrap_or(model.efforts);
            model.price = facts.price.map(Price::from).or(model.price);
        }
        model
    }

    /// The variables that may hold a key, which commands must not inherit.
    pub(super) fn key_variables(&self) -> Vec<std::ffi::OsString> {
        let names = self
            .presets
            .0
            .iter()
            .flat_map(|preset| preset.key_env.iter().chain(preset.headers_env.values()));
        names.map(Into::into).collect()
    }

    pub(crate) fn check_provider(&self, provider: &str) -> Result<(), SetupError> {
        self.presets.find(provider).map(drop)
    }

    /// Stores a key, or with `None` removes it, and says what came of that.
    pub(crate) fn store_key(
        &self,
        provider: &str,
        key: Option<&str>,
    ) -> Result<String, SetupError> {
        let preset = self.presets.find(provider)?;
        let file = self.keys.store(&preset.name, key)?;
        let done = if key.is_some() { "is stored in" } else { "is no longer in" };
        let set = preset.key_env.iter().find(|name| variable(name).is_some());
        let shadowed =
            set.map(|name| format!(" {name} is set, and is used instead.")).unwrap_or_default();
        Ok(format!("The key for {} {done} {}.{shadowed}", preset.name, file.display()))
    }
}

/// The provider and the id, which may hold slashes or be left out.
pub(super) fn split(name: &str) -> (&str, &str) {
    name.trim().split_once('/').unwrap_or((name.trim(), ""))
}
