//! The kinds of things that an org holds. Each is one entry in the list at the end of this file.

use super::{
    Error,
    delta::Delta,
    records::{OrderRecord, OrgSettings, Registered, TokenRecord},
    rule::Rule,
    secret::SecretRecord,
    store::{Stored, parse_exactly, written_by_newer},
    table::{Kind, Table},
};
use jiff::Timestamp;
use serde_json::Value;
use toolgate_api::{Agent, Budget, Difference, HostRule, LeakSetting, Mode, Policy, Row, RulesFile, ToolMapping};
use toolgate_policy::{MAX_BUDGETS, MAX_HOST_RULES, MAX_POLICIES, MAX_REGISTRY_ENTRIES, MAX_TOOL_MAPPINGS};

/// Names one kind of rule, for code that serves them all.
pub trait RuleKind: 'static {
    type Rule: Rule;
    // As the audit trail and the history name a change.
    const ADD: &str;
    const SET: &str;
    const REMOVE: &str;

    fn of(org: &OrgRecords) -> &Table<Row<Self::Rule>>;
    fn of_mut(org: &mut OrgRecords) -> &mut Table<Row<Self::Rule>>;
}

macro_rules! kinds {
    (
        records { $($records:ident: $Record:ty = $record_kind:expr;)+ }
        rules { $($rules:ident: $Rule:ty = $Kind:ident { key: $key:literal, $($rest:tt)+ };)+ }
    ) => {
        #[derive(Clone)]
        pub struct OrgRecords {
            pub settings: OrgSettings,
            $(pub $records: Table<$Record>,)+
            $(pub $rules: Table<Row<$Rule>>,)+
        }

        impl OrgRecords {
            pub fn new(created_at: Timestamp) -> Self {
                Self {
                    settings: OrgSettings { mode: Mode::Enforce, created_at },
                    $($records: Table::new(&$record_kind),)+
                    $($rules: Table::new(&Kind { key: $key, $($rest)+ }),)+
                }
            }

            /// Each list is in name order.
            pub fn rules(&self) -> RulesFile {
                RulesFile { $($rules: self.$rules.export().into(),)+ ..RulesFile::default() }.in_lowest_version()
            }

            /// Replaces the rules with those of a file that compiles.
            pub fn set_rules(&mut self, file: RulesFile) -> Result<(), Error> {
                $(self.$rules.import(file.$rules)?;)+
                Ok(())
            }

            pub(super) fn undo(&mut self, newest_first: &[&Difference]) -> Result<(), Error> {
                $(self.$rules.undo(newest_first)?;)+
                Ok(())
            }

            pub(super) fn compare(&self, new: &Self, org: &str, delta: &mut Delta) -> serde_json::Result<()> {
                $(delta.compare_in(org, &self.$records, &new.$records)?;)+
                $(delta.compare_in(org, &self.$rules, &new.$rules)?;)+
                Ok(())
            }

            pub(super) fn load(&mut self, kind: &str, name: &str, value: &Stored) -> anyhow::Result<()> {
                match kind {
                    $(_ if kind == self.$records.kind.key => drop(self.$records.set(name, value.parse()?)),)+
                    $($key => drop(self.$rules.set(name, value.parse()?)),)+
                    _ => return Err(unknown_kind(kind)),
                }
                Ok(())
            }
        }

        pub(super) fn is_rule(kind: &str) -> bool {
            [$($key),+].contains(&kind)
        }

        /// Checks that this version knows all of a rule, as the history holds it.
        pub(super) fn check_known(kind: &str, rule: &Value) -> anyhow::Result<()> {
            match kind {
                $($key => parse_exactly::<<$Rule as Rule>::InFile>(rule).map(drop),)+
                _ => Err(unknown_kind(kind)),
            }
        }

        $(
            pub struct $Kind;

            impl RuleKind for $Kind {
                type Rule = $Rule;
                const ADD: &str = concat!($key, ".add");
                const SET: &str = concat!($key, ".set");
                const REMOVE: &str = concat!($key, ".remove");

                fn of(org: &OrgRecords) -> &Table<Row<$Rule>> {
                    &org.$rules
                }

                fn of_mut(org: &mut OrgRecords) -> &mut Table<Row<$Rule>> {
                    &mut org.$rules
                }
            }
        )+
    };
}

pub(super) fn unknown_kind(kind: &str) -> anyhow::Error {
    written_by_newer(format!("this version does not know the kind {kind:?}"))
}

// The limits are for each org.
kinds! {
    // Stored and audited, but in no rules file or history. The type implements `Entry`.
    records {
        agents: Agent = Kind { key: "agent", noun: "agent", limit: 10_000 };
        tokens: TokenRecord = Kind { key: "token", noun: "agent token", limit: 50_000 };
        orders: OrderRecord = Kind { key: "order", noun: "fleet order", limit: 20_000 };
        secrets: SecretRecord = Kind { key: "secret", noun: "secret", limit: 1_000 };
    }
    // Also exported, applied, kept in the history and rolled back. The type implements `Rule`, and `RulesFile` has a
    // section of the field's name. Make a new section an `Option`: a file that leaves it out then keeps what is there.
    rules {
        policies: Policy = Policies { key: "policy", noun: "policy", limit: MAX_POLICIES };
        hosts: HostRule = Hosts { key: "host", noun: "host rule", limit: MAX_HOST_RULES };
        servers: Registered = Servers { key: "server", noun: "server", limit: MAX_REGISTRY_ENTRIES };
        peers: Registered = Peers { key: "peer", noun: "peer", limit: MAX_REGISTRY_ENTRIES };
        tools: ToolMapping = Tools { key: "tool", noun: "tool", limit: MAX_TOOL_MAPPINGS };
        budgets: Budget = Budgets { key: "budget", noun: "budget", limit: MAX_BUDGETS };
        leaks: LeakSetting = Leaks { key: "leaks", noun: "leak setting", limit: 1 };
    }
}
