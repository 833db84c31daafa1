mod formats;

use super::{token::TokenHash, *};
use toolgate_api::{Action, HostAction, HostRule, Mode, Policy};

fn open(dir: &Path) -> State {
    State::open(dir, Audit::open(&dir.join("audit"), &Default::default()).unwrap(), Vec::new()).unwrap()
}

async fn edit(
    state: &State,
    admin: Admin,
    edit: impl FnOnce(&mut OrgRecords) -> Result<(), Error> + Send + 'static,
) -> Result<Applied, Error> {
    Ok(state.change(admin, "test", |records| edit(records.orgs.edit(DEFAULT_ORG)?)).await?.1)
}

async fn deny(state: &State, tool: String) -> Applied {
    let policy = Policy::new("rule", Action::Deny, tool);
    edit(state, the_daemon(), |org| org.policies.put_row("rule", policy).map(drop)).await.unwrap()
}

#[test]
fn an_optional_section_that_a_file_leaves_out_stays() {
    let mut table = OrgRecords::new(Timestamp::UNIX_EPOCH).policies;
    let rules = vec![Policy::new("rule", Action::Deny, "wipe")];
    for (section, expected) in [(Some(rules.clone()), &rules), (None, &rules), (Some(Vec::new()), &Vec::new())] {
        table.import(section).unwrap();
        assert_eq!(table.export(), *expected);
    }
}

#[tokio::test]
async fn only_what_changed_is_compiled_again() {
    let dir = tempfile::tempdir().unwrap();
    let state = open(dir.path());
    let rulebook = || state.snapshot().org(DEFAULT_ORG).unwrap().rulebook.clone();
    let (first, guard) = (rulebook(), state.snapshot().guard.clone());

    let (hash, created_at) = (TokenHash::of("token"), Timestamp::now());
    let token = TokenRecord {
        agent: "bot".into(),
        hash,
        created_at,
        expires_at: None,
        lease: false,
        workspace: None,
        home: None,
    };
    edit(&state, the_daemon(), |org| org.tokens.add("id", token).map(drop)).await.unwrap();
    assert!(Arc::ptr_eq(&first, &rulebook()));

    deny(&state, "wipe".into()).await;
    assert!(!Arc::ptr_eq(&first, &rulebook()));
    assert!(Arc::ptr_eq(&guard, &state.snapshot().guard));
}

#[tokio::test]
async fn a_change_is_authorized_by_its_effect() {
    let dir = tempfile::tempdir().unwrap();
    let state = open(dir.path());
    let add = |permission, scope: &str, action| {
        let rule =
            HostRule { name: "h".into(), subject: "*".into(), host: "a.test".into(), action, when: Default::default() };
        let admin = Admin { actor: "test".into(), permission, scope: Some(scope.into()) };
        edit(&state, admin, |org| org.hosts.add_row("h", rule).map(drop))
    };
    assert!(matches!(add(Permission::Read, DEFAULT_ORG, HostAction::Deny).await, Err(Error::Forbidden(_))));
    assert!(matches!(add(Permission::Write, "other", HostAction::Deny).await, Err(Error::Forbidden(_))));
    assert!(matches!(add(Permission::Write, DEFAULT_ORG, HostAction::Tunnel).await, Err(Error::Forbidden(_))));
    assert_eq!(add(Permission::Write, DEFAULT_ORG, HostAction::Deny).await.unwrap().revision, 2);
}

#[tokio::test]
async fn a_change_that_has_begun_outlives_its_caller() {
    let dir = tempfile::tempdir().unwrap();
    let state = open(dir.path());
    let ((begun, has_begun), (go_on, may_go_on)) = (tokio::sync::oneshot::channel(), std::sync::mpsc::channel());
    let change = edit(&state, the_daemon(), move |org| {
        begun.send(()).unwrap();
        org.settings.mode = may_go_on.recv().unwrap();
        Ok(())
    });
    tokio::select! { _ = change => unreachable!(), _ = has_begun => {} }

    go_on.send(Mode::Monitor).unwrap();
    state.changes().wait_for(|revision| *revision == 2).await.unwrap();
    assert_eq!(state.snapshot().org(DEFAULT_ORG).unwrap().mode, Mode::Monitor);
}

#[tokio::test]
async fn history_is_bounded_and_its_oldest_revision_can_be_restored() {
    let dir = tempfile::tempdir().unwrap();
    let state = open(dir.path());
    for revision in 2..=110 {
        assert_eq!(deny(&state, format!("tool_{revision}")).await.revision, revision);
    }
    let history = state.history(DEFAULT_ORG.into()).await.unwrap();
    assert_eq!((history.len(), history[0].revision, history[99].revision), (100, 110, 11));

    let rollback = |revision| state.rollback(the_daemon(), DEFAULT_ORG.into(), revision);
    assert!(matches!(rollback(10).await, Err(Error::NotFound(_))));
    assert!(matches!(rollback(111).await, Err(Error::NotFound(_))));
    rollback(11).await.unwrap();
    assert_eq!(state.snapshot().org(DEFAULT_ORG).unwrap().records.rules().policies[0].tool, "tool_11");
}
