"""Long-term memory through the REST API."""


def test_notes_are_added_found_listed_and_forgotten(server):
    notes = [{"id": "a", "text": "Ada likes green tea."}, {"id": "b", "text": "The van is red."}]
    server.post("/v1/notes", scope="user:ada", notes=notes)

    found = server.post("/v1/notes/search", query="Which teas?", scopes=["user:ada"])
    assert found["notes"][0]["id"] == "a"
    assert server.post("/v1/notes/forget", scope="user:ada", ids=["a"])["removed"] == 1

    assert [each["id"] for each in server.get("/v1/notes?scope=user:ada")["data"]] == ["b"]
    assert [each["scope"] for each in server.get("/v1/scopes")["data"]] == ["user:ada"]


def test_a_request_takes_2000_notes_and_a_search_1000_scopes(server):
    scopes = [f"s{number}" for number in range(1000)]
    server.post("/v1/notes", scope=scopes[-1], notes=[{"text": f"Tea {n}."} for n in range(2000)])

    assert server.post("/v1/notes/search", query="tea 1999", scopes=scopes)["notes"]
