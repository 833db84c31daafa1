use super::*;

fn batch(entries: &[(&str, Option<u32>)]) -> Batch {
    let mut batch = Batch::default();
    for (key, value) in entries {
        match value {
            Some(value) => drop(batch.put(key.to_string(), value).unwrap()),
            None => batch.remove(key.to_string()),
        }
    }
    batch
}

fn contents(store: &mut Store) -> String {
    let mut found = Vec::new();
    let read = store.scan("", |key, value| {
        found.push(format!("{key}={}", value.parse::<u32>()?));
        Ok(())
    });
    read.map_or_else(|error| format!("{error:#}"), |()| found.join(" "))
}

#[test]
fn a_batch_that_was_never_sealed_is_rolled_back() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = Store::open(dir.path()).unwrap();
    store.write(batch(&[("a", Some(1)), ("b", Some(2))])).unwrap();

    // The batch reaches sled and is flushed, and then the seal cannot be written.
    let writable = std::mem::replace(&mut store.seal_file, File::open(&store.seal_path).unwrap());
    assert!(store.write(batch(&[("a", Some(9)), ("b", None), ("c", Some(3))])).is_err());
    store.seal_file = writable;

    assert_eq!(contents(&mut store), "a=1 b=2");
    store.write(batch(&[("d", Some(4))])).unwrap();
    store.disk = None;
    assert_eq!((contents(&mut store).as_str(), store.revision()), ("a=1 b=2 d=4", 2));
}

#[test]
fn a_lost_value_is_damage() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = Store::open(dir.path()).unwrap();
    store.write(batch(&[("a", Some(1))])).unwrap();
    store.write(batch(&[("b", Some(2))])).unwrap();
    store.disk.take().unwrap().write(&batch(&[("a", None)])).unwrap();
    let found = contents(&mut store);
    assert!(found.contains("is damaged"), "{found}");
}

#[test]
fn a_store_opens_again_while_its_last_handle_is_still_closing() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = Store::open(dir.path()).unwrap();
    store.write(batch(&[("a", Some(1))])).unwrap();
    let closing = store.disk.take();
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        drop(closing);
    });
    assert_eq!(contents(&mut store), "a=1");
}

#[test]
fn a_newer_format_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("store.seal"), r#"{"v":3,"value":"anything"}"#).unwrap();
    assert!(Store::open(dir.path()).err().unwrap().to_string().contains("has format 3"));
    assert!(Stored(br#"{"v":3,"value":1}"#).parse::<u32>().unwrap_err().to_string().contains("newer"));
}

#[test]
fn a_large_value_comes_back_whole_and_leaves_nothing_behind() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = Store::open(dir.path()).unwrap();
    for value in ["é".repeat(1 << 20), "short".into()] {
        let mut batch = Batch::default();
        batch.put("a".into(), &value).unwrap();
        batch.put("a-neighbour".into(), &value).unwrap();
        store.write(batch).unwrap();

        let mut found = Vec::new();
        store.scan("a", |_, stored| stored.parse::<String>().map(|text| found.push(text == value))).unwrap();
        assert_eq!(found, [true, true]);
        assert_eq!(fs::read_dir(store.dir.join("blobs")).unwrap().count(), 0);
    }
}
