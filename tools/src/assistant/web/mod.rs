//! The web: a search, and a page.

mod address;
mod fetch;
mod search;

pub use fetch::WebFetch;
pub use search::WebSearch;
