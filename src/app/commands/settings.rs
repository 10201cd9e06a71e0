//! `/model`, `/thinking` and `/permissions`.

use super::{Done, list, say};
use crate::app::flags::word;
use crate::app::{App, SetupError};
use crate::core::{Ending, Scope};

pub(super) async fn model(app: &mut App, name: &str, scope: &Scope) -> Done {
    if !name.is_empty() {
        let Some(provider) = scope.unless_cancelled(app.models.connect_aside(name)).await else {
            return Ok(Ending::interrupted());
        };
        let provider = provider?;
        // `--base-url` was for the provider that it came with.
        app.flags.base_url.take_if(|_| provider.model().provider != app.provider.model().provider);
        (app.provider, app.model_name) = (provider, name.into());
        if let Some(warning) = app.unknown_price() {
            scope.warn(warning).await;
        }
    }
    say(format!("Model: {}", app.model().name()))
}

pub(super) async fn thinking(app: &mut App, level: &str, _: &Scope) -> Done {
    if !level.is_empty() {
        app.flags.thinking =
            Some(word(level).map_err(|error| SetupError::new(format!("/thinking: {error}.")))?);
    }
    let level =
        app.flags.thinking.or(app.config.thinking).map(|level| format!("{level:?}").to_lowercase());
    say(format!("Thinking: {}", level.as_deref().unwrap_or("as the model chooses")))
}

pub(super) async fn permissions(app: &mut App, mode: &str, _: &Scope) -> Done {
    if !mode.is_empty() {
        app.policy.set_mode(
            word(mode).map_err(|error| SetupError::new(format!("/permissions: {error}.")))?,
        );
    }
    let rules =
        app.policy.rules().into_iter().map(|(verdict, rule)| format!("{verdict:?}: {rule}"));
    say(format!("Mode: {}\n{}", app.policy.mode(), list(rules, "No rules.")))
}
