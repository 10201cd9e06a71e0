//! Makes workers, teams and the `subagent` tool from definitions. Each is the run's own agent with
//! less: the same policy, and no tool that the run lacks.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::briefing::Briefing;
use super::knowledge::definitions::AgentDefinition;
use super::{App, Models, SetupError, did_you_mean};
use crate::core::{Agent, Ending, Scope};
use crate::flow::{AgentWorker, Subagent, Task, TaskResult, Team, Worker};

/// These speak for the main agent, or would let subagents nest.
const MAIN_ONLY: [&str; 4] = ["subagent", "todo", "ask_user", "remember"];

struct Defined {
    definition: AgentDefinition,
    base: Agent,
    /// What any agent with tools must know: the folder, the mode, the project's instructions.
    surroundings: Arc<str>,
    models: Arc<Models>,
}

impl Worker for Defined {
    fn name(&self) -> &str {
        &self.definition.name
    }

    fn description(&self) -> &str {
        &self.definition.description
    }

    fn is_read_only(&self) -> bool {
        self.definition.read_only
    }

    fn work<'a>(&'a self, task: &'a Task, scope: &'a Scope) -> BoxFuture<'a, TaskResult> {
        Box::pin(async move {
            match scope.unless_cancelled(self.agent()).await {
                Some(Ok(agent)) => AgentWorker::new(self.name(), agent).work(task, scope).await,
                Some(Err(error)) => Ending::from(error).into(),
                None => Ending::interrupted().into(),
            }
        })
    }
}

impl Defined {
    /// Made only when there is work, since its model may need a key or a download.
    async fn agent(&self) -> Result<Agent, SetupError> {
        let AgentDefinition { prompt, tools, model, temperature, .. } = &self.definition;
        let offered = |name: &str| {
            !MAIN_ONLY.contains(&name) && tools.as_ref().is_none_or(|tools| tools.contains(&name))
        };
        let surroundings =
            if tools.as_ref().is_some_and(Vec::is_empty) { "" } else { &self.surroundings };
        let system = format!("{prompt}\n\n{surroundings}");
        let mut builder = self
            .base
            .to_builder()
            .without_reminders()
            .retain_tools(offered)
            .system(system.trim_end());
        if let Some(model) = model {
            builder = builder.provider(self.models.connect_aside(model).await?);
        }
        Ok(temperature
            .iter()
            .fold(builder, |builder, &temperature| builder.temperature(temperature))
            .build())
    }
}

impl App {
    fn workers(
        &self,
        base: &Agent,
        now: Briefing,
        definitions: impl Iterator<Item = AgentDefinition>,
    ) -> Vec<Arc<dyn Worker>> {
        let surroundings: Arc<str> = now.surroundings().into();
        let models = Arc::new(self.models.clone());
        let worker = |definition| -> Arc<dyn Worker> {
            Arc::new(Defined {
                definition,
                base: base.clone(),
                surroundings: surroundings.clone(),
                models: models.clone(),
            })
        };
        definitions.map(worker).collect()
    }

    /// Offers `general`, `scout` and the user's own agents; the other built-in ones are for teams.
    pub(super) fn subagent(
        &self,
        base: &Agent,
        now: Briefing,
        warnings: &mut Vec<String>,
    ) -> Option<Subagent> {
        let mut offered: Vec<_> = self
            .knowledge
            .agents()
            .into_values()
            .filter_map(|found| found.map_err(|why| warnings.push(why)).ok())
            .collect();
        offered
            .retain(|agent| !agent.built_in || ["general", "scout"].contains(&agent.name.as_str()));
        offered.sort_by_key(|agent| agent.name != "general");
        let mut workers = self.workers(base, now, offered.into_iter()).into_iter();
        let first = Subagent::new(workers.next()?);
        Some(workers.fold(first, Subagent::with))
    }

    pub(super) async fn team(&mut self, name: &str, scope: &Scope) -> Result<Team, SetupError> {
        let mut teams = self.knowledge.teams();
        let definition = teams.remove(name).ok_or_else(|| {
            let names: Vec<_> = teams.keys().map(String::as_str).collect();
            SetupError::new(format!(
                "There is no team `{name}`.{} The teams are: {}.",
                did_you_mean(name, names.clone()),
                names.join(", ")
            ))
        })?;
        let definition = definition.map_err(SetupError)?;
        let mut agents = self.knowledge.agents();
        let needed =
            definition.stages.iter().filter_map(|stage| agents.remove(&stage.agent.to_lowercase()));
        let needed = needed.collect::<Result<Vec<_>, _>>().map_err(SetupError)?;
        let (base, now) = self.agent_and_briefing(scope).await?;
        let workers = self.workers(&base, now, needed.into_iter());
        let team = Team::new(name, definition.stages, &workers).map_err(|error| {
            SetupError::new(format!(
                "{}: {error}.",
                definition.places.get(error.stage).map_or(name, String::as_str)
            ))
        })?;
        let (undo, session, log) =
            (self.undo.clone(), self.session.id().to_owned(), self.session.log().cloned());
        Ok(team.diff_from(move || {
            let (undo, session, since) =
                (undo.clone(), session.clone(), log.as_ref().map(|log| log.last_prompt()));
            Box::pin(async move { Some(undo.diff(&session, since?).await.ok()??.text) })
        }))
    }
}
