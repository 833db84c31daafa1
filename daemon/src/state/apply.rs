//! The one way in which a rules file comes into force, from an admin or from the fleet.

use super::{Error, OrgRecords};
use toolgate_api::RulesFile;
use toolgate_policy::Rulebook;

/// How many unmet expectations an error spells out.
const MAX_UNMET: usize = 20;

impl OrgRecords {
    pub fn apply(&mut self, file: RulesFile) -> Result<(RulesFile, Rulebook), Error> {
        let (file, rulebook) = self.checked(file)?;
        self.set_rules(file.clone()).map(|()| (file, rulebook))
    }

    /// The rules that the org would have after applying the file.
    pub fn completed(&self, file: RulesFile) -> RulesFile {
        let tools = file.tools.or_else(|| Some(self.tools.values().map(|row| row.value.clone()).collect()));
        RulesFile { tools, ..file }
    }

    /// The file must compile and give the verdicts that it expects.
    pub fn checked(&self, file: RulesFile) -> Result<(RulesFile, Rulebook), Error> {
        let file = self.completed(file);
        let rulebook = Rulebook::compile(&file)?;
        let unmet = rulebook.unmet(&file.expect);
        if unmet.is_empty() {
            return Ok((file, rulebook));
        }
        let listed = unmet.iter().take(MAX_UNMET).map(ToString::to_string).collect::<Vec<_>>().join("; ");
        Err(Error::Invalid(format!("{} of the file's expectations are not met: {listed}", unmet.len())))
    }
}
