//! Hands the environment's settings to the built-in model.

use std::path::Path;
use std::sync::Arc;

use crate::model::Provider;

pub(super) const DEFAULT_ID: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";

#[cfg(feature = "local")]
pub(super) fn connect(id: &str, cache_dir: &Path) -> Result<Arc<dyn Provider>, String> {
    let settings = super::hub_settings::from_environment(cache_dir);
    let provider = crate::model::local::LocalProvider::new(id, settings)?;
    Ok(Arc::new(provider))
}

#[cfg(not(feature = "local"))]
pub(super) fn connect(_id: &str, _cache_dir: &Path) -> Result<Arc<dyn Provider>, String> {
    Err("This build has no built-in model. Name another with --model, or build with the `local` feature.".into())
}
