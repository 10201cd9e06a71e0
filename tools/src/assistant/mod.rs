//! Tools for work beyond code: sums, dates, documents, reports, the web and notifications.

mod calculate;
mod date;
mod deadline;
mod docs;
mod html;
mod http;
mod notify;
mod report;
mod web;

pub use calculate::Calculate;
pub use date::GetDate;
pub use docs::ReadDoc;
pub use notify::{Channel, SendNotify, Service};
pub use report::WriteReport;
pub use web::{WebFetch, WebSearch};
