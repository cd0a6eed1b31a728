"""Which version is served: `promote`, and versions that are held back."""

from tests.service.harness import problem


def served(api, name):
    return api.predict(name).raise_for_status().json()["version"]


def version(api, name, number):
    return api.get(f"/models/{name}/versions/{number}").raise_for_status().json()


def promote(api, name, number, alias="default"):
    api.put(f"/models/{name}/aliases/{alias}", json={"version": number}).raise_for_status()


def update(api, name, dataset="iris", **request):
    return api.post(f"/models/{name}/update", json={"dataset": dataset, **request})


def import_file(api, name, file, **fields):
    return api.post(f"/models/{name}/import", files={"file": file}, data=fields)


def test_a_version_that_is_not_to_be_promoted_is_never_served_whatever_is_deleted(api, name):
    api.train_quickly(name)
    api.train_quickly(name, promote=False)
    promote(api, name, 2, alias="trial")
    assert (served(api, name), api.predict(name, version="trial").json()["version"]) == (1, 2)

    api.delete(f"/models/{name}/versions/1").raise_for_status()
    assert "aliases/default" in problem(api.predict(name), 409, "not_promoted")["detail"]
    model = api.get(f"/models/{name}").json()
    assert (model["default_version"], model["versions"][0]["needs_promotion"]) == (None, True)

    promote(api, name, 2)
    api.delete(f"/models/{name}/aliases/default").raise_for_status()
    assert served(api, name) == 2


def test_a_model_with_nothing_to_serve_can_be_deleted(api, name):
    api.train_quickly(name, promote=False)
    api.delete(f"/models/{name}").raise_for_status()

    problem(api.predict(name), 404)


def test_promote_moves_the_default_alias_only_if_there_is_one(api, name):
    api.train_quickly(name, promote=True)
    assert api.get(f"/models/{name}").json()["aliases"] == {}

    promote(api, name, 1)
    api.train_quickly(name)
    assert served(api, name) == 1
    api.train_quickly(name, promote=True)
    assert (served(api, name), api.get(f"/models/{name}").json()["aliases"]) == (3, {"default": 3})


def test_an_import_takes_promote(api, name):
    file = api.get("/models/iris/versions/1/file").content
    import_file(api, name, file).raise_for_status()
    assert import_file(api, name, file, promote="false").json()["needs_promotion"]
    assert served(api, name) == 1

    promote(api, name, 1)
    import_file(api, name, file, promote="true").raise_for_status()
    assert served(api, name) == 3
    assert "promote" in problem(import_file(api, name, file, promote="soon"), 422)["detail"]
    assert "promote" in problem(import_file(api, name, file, promoted="true"), 422)["detail"]


def test_updates_pass_over_a_version_until_it_is_promoted(api, name):
    api.train_quickly(name, algorithm="online_forest", promote=False)
    problem(update(api, name), 409, "not_promoted")
    promote(api, name, 1)
    api.train_quickly(name, algorithm="flt", promote=False)
    api.finished(update(api, name, promote=False))
    api.finished(update(api, name, promote=True))

    assert [version(api, name, number)["updated_from"] for number in (3, 4)] == [1, 1]
    assert served(api, name) == 4
