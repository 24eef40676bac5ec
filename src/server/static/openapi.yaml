openapi: 3.1.0
info:
  title: kvgraft
  version: "1"
  description: >-
    An OpenAI-compatible model whose cache never changes a reply, and the knowledge behind it.
    The manual is docs/http.md. Later releases may add fields to any reply.
  license: {name: MIT, identifier: MIT}
security: [{}, {key: []}]

paths:
  /v1/ask:
    post:
      operationId: ask
      summary: Route a question, graft its entry and answer
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [question]
              additionalProperties: false
              properties:
                question: {type: string}
                via: {enum: [auto, graft, paste, bare], default: auto}
                effort: {type: integer, minimum: 1, maximum: 64, default: 1, description: Most replies to vote over.}
                passages: {type: integer, minimum: 1, maximum: 64, default: 1}
                max_tokens: {type: integer, minimum: 1, default: 384}
                cache_salt: {type: string}
                only_known: {type: boolean, default: false, description: "Answer from a deposit that fits, or not at all."}
                in: {type: string, description: Use only the documents under this name.}
                stream: {type: boolean, default: false}
                history:
                  type: array
                  description: The system prompt and the turns before the question.
                  items:
                    type: object
                    required: [content]
                    properties:
                      role: {enum: [user, assistant, system], default: user}
                      content: {type: string}
      responses:
        "200":
          description: >-
            The answer. Each event of a stream has a `type`: "delta" with a piece of text in `delta`,
            and last "answer" with the answer's fields, or "error" with `error`. Skip any other type.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Answer"}}
            text/event-stream: {schema: {type: string}}
        default: {$ref: "#/components/responses/Error"}

  /v1/search:
    post:
      operationId: search
      summary: Find the best passages and deposits, with no language model
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [query]
              additionalProperties: false
              properties:
                query: {type: string}
                k: {type: integer, minimum: 1, maximum: 100, default: 5, description: Most results.}
                in: {type: string, description: Search only the documents under this name.}
      responses:
        "200":
          description: The results, best first.
          content:
            application/json:
              schema:
                type: object
                required: [results]
                properties:
                  results:
                    type: array
                    items:
                      type: object
                      required: [id, name, location, text, score]
                      properties:
                        id: {type: string}
                        name: {type: string}
                        location: {type: [string, "null"]}
                        text: {type: string}
                        score: {type: number, minimum: 0, maximum: 1}
        default: {$ref: "#/components/responses/Error"}

  /v1/confirm:
    post:
      operationId: confirm
      summary: Vouch for a question's last answer, for a text, or for a wording
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [question]
              additionalProperties: false
              properties:
                question: {type: string}
                answer: {type: string, description: This text answers the question.}
                as: {type: string, description: The question is another wording of this deposit.}
      responses:
        "200":
          description: What changed.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Feedback"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/reject:
    post:
      operationId: reject
      summary: Stop a deposit from answering a question
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [question]
              additionalProperties: false
              properties:
                question: {type: string}
                as: {type: string, description: The deposit; by default the one that answered last.}
      responses:
        "200":
          description: What changed.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Feedback"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/learn:
    post:
      operationId: learn
      summary: Solve, verify and deposit tasks
      description: It runs programs, so it is a 403 unless the server has --allow-code.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [tasks]
              additionalProperties: false
              properties:
                tasks: {type: array, minItems: 1, maxItems: 256, items: {$ref: "#/components/schemas/Task"}}
                solve: {type: boolean, default: true, description: False checks ready programs only.}
                lazy: {type: boolean, default: false, description: Compute state on first use.}
                confirmed: {type: boolean, default: false, description: You vouch for each answer or program.}
                samples: {type: integer, minimum: 0, maximum: 64, description: Most sampled tries.}
                token_budget: {type: integer, minimum: 1, description: Most tokens to decode for a task.}
      responses:
        "200":
          description: One result for each task. Each deposit is durable.
          content:
            application/json:
              schema:
                type: object
                required: [results]
                properties:
                  results: {type: array, items: {$ref: "#/components/schemas/Learned"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/add:
    post:
      operationId: add
      summary: Add a document, or replace the one of that name
      parameters:
        - name: name
          in: query
          required: true
          description: A label, never opened as a path. Its extension gives the document's type.
          schema: {type: string}
        - {name: lazy, in: query, schema: {type: boolean, default: false}}
        - {name: passage_tokens, in: query, schema: {type: integer}}
      requestBody:
        required: true
        description: The file's bytes.
        content:
          application/octet-stream: {}
      responses:
        "200":
          description: What became of it.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Added"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/knowledge:
    get:
      operationId: listEntries
      summary: List solutions and documents, oldest first
      parameters:
        - {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [data, has_more]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Entry"}}
                  has_more: {type: boolean}
        default: {$ref: "#/components/responses/Error"}

  /v1/knowledge/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
    get:
      operationId: showEntry
      summary: Show an entry, with its program and evidence or its passages
      responses:
        "200": {$ref: "#/components/responses/Entry"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: removeEntry
      summary: Remove an entry, with its routes, text and state
      responses:
        "200": {$ref: "#/components/responses/Entry"}
        default: {$ref: "#/components/responses/Error"}

  /v1/status:
    get:
      operationId: showStatus
      summary: What the store holds and has saved
      responses:
        "200":
          description: The counts of state cover all tenants; `knowledge` is the caller's.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Status"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/chat/completions:
    post:
      operationId: completeChat
      summary: OpenAI's chat completion
      description: A `model` that ends in `+knowledge` answers as /v1/ask does.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [messages]
              properties:
                model: {type: string}
                messages: {type: array, minItems: 1, items: {type: object}}
                cache_salt: {type: string}
      responses:
        "200": {$ref: "#/components/responses/Completion"}
        default: {$ref: "#/components/responses/Error"}

  /v1/messages:
    post:
      operationId: createMessage
      summary: A chat, as Anthropic's Messages API
      description: The manual lists the differences.
      requestBody:
        required: true
        content:
          application/json: {schema: {type: object, required: [messages]}}
      responses:
        "200":
          description: The reply, in its maker's shape.
          content:
            application/json: {schema: {type: object}}
            text/event-stream: {schema: {type: string}}
        default: {description: An error in Anthropic's shape.}

  /v1/messages/count_tokens:
    post:
      operationId: countMessageTokens
      summary: Count the tokens of such a chat's prompt
      description: It computes nothing.
      requestBody:
        required: true
        content:
          application/json: {schema: {type: object, required: [messages]}}
      responses:
        "200":
          description: The reply, in its maker's shape.
          content:
            application/json: {schema: {type: object}}
        default: {description: An error in Anthropic's shape.}

  /v1/responses:
    post:
      operationId: createResponse
      summary: A chat, as OpenAI's Responses API
      description: Nothing is kept, so `input` is the whole history.
      requestBody:
        required: true
        content:
          application/json: {schema: {type: object, required: [input]}}
      responses:
        "200":
          description: The reply, in its maker's shape.
          content:
            application/json: {schema: {type: object}}
            text/event-stream: {schema: {type: string}}
        default: {$ref: "#/components/responses/Error"}

  /v1/embeddings:
    post:
      operationId: createEmbeddings
      summary: Vectors for texts, as OpenAI's Embeddings API
      description: The server's embedder answers to any model's name.
      requestBody:
        required: true
        content:
          application/json: {schema: {type: object, required: [input]}}
      responses:
        "200":
          description: The reply, in its maker's shape.
          content:
            application/json: {schema: {type: object}}
        default: {$ref: "#/components/responses/Error"}

  /v1/completions:
    post:
      operationId: completeText
      summary: OpenAI's text completion
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [prompt]
              properties:
                prompt: {type: [string, array], description: "A text, token ids, or an array of either."}
                cache_salt: {type: string}
      responses:
        "200": {$ref: "#/components/responses/Completion"}
        default: {$ref: "#/components/responses/Error"}

  /v1/models:
    get:
      operationId: listModels
      summary: The model, as NAME and as NAME+knowledge
      responses:
        "200": {description: OpenAI's list of models.}
        default: {$ref: "#/components/responses/Error"}

  /v1/models/{id}:
    get:
      operationId: showModel
      summary: One of those two
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
      responses:
        "200": {description: OpenAI's model object.}
        default: {$ref: "#/components/responses/Error"}

  /tokenize:
    post:
      operationId: tokenize
      summary: Text to token ids
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [content]
              properties:
                content: {type: string}
                add_special: {type: boolean, default: false, description: Begin as a prompt does.}
                parse_special: {type: boolean, default: true, description: Read control strings as control tokens.}
      responses:
        "200": {description: '{"tokens": [ID, ...]}'}
        default: {$ref: "#/components/responses/Error"}

  /detokenize:
    post:
      operationId: detokenize
      summary: Token ids to text
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [tokens]
              properties:
                tokens: {type: array, items: {type: integer}}
      responses:
        "200": {description: '{"content": TEXT}'}
        default: {$ref: "#/components/responses/Error"}

  /health:
    get:
      operationId: health
      summary: Whether the server is up
      security: []
      responses:
        "200": {description: '{"status": "ok"}'}

  /metrics:
    get:
      operationId: metrics
      summary: Counts since the server started
      responses:
        "200": {description: Prometheus's text format.}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    key: {type: http, scheme: bearer, description: Needed if the server has any key. It selects the tenant.}

  responses:
    Entry:
      description: The entry.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Entry"}}
    Completion:
      description: OpenAI's reply, with these further fields. A stream has them in its closing chunks.
      content:
        application/json:
          schema:
            type: object
            required: [id, choices, usage, system_fingerprint, logits_sha256]
            properties:
              id: {type: string}
              choices: {type: array}
              usage: {$ref: "#/components/schemas/Usage"}
              system_fingerprint: {type: string, description: The identity of the model's state.}
              logits_sha256: {type: [string, "null"]}
              diverged_at: {type: integer, description: Where the prompt left the most similar stored one.}
              seed: {type: integer, description: Repeats a sampled reply.}
        text/event-stream: {schema: {type: string}}
    Error:
      description: An error in OpenAI's shape.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error:
                type: object
                required: [message, type, param, code]
                properties:
                  message: {type: string}
                  type: {type: string}
                  param: {type: [string, "null"]}
                  code: {type: string}

  schemas:
    Usage:
      type: object
      required: [prompt_tokens, grafted_tokens, computed_tokens, decoded_tokens]
      properties:
        prompt_tokens: {type: integer}
        grafted_tokens: {type: integer}
        computed_tokens: {type: integer, description: Prompt tokens that went through the model.}
        decoded_tokens: {type: integer}

    Answer:
      type: object
      required: [answer, basis, verified, source, explanation, text, tokens, logits_sha256, usage, timings]
      properties:
        answer: {type: [string, "null"]}
        basis: {enum: [recalled, rebound, adapted, document, model, none]}
        verified: {type: boolean, description: A check passed on this very question.}
        checked_by: {enum: [answer, test, command, person, null], description: Null exactly when it is not verified.}
        source:
          type: [object, "null"]
          required: [id, name, text]
          properties:
            id: {type: string}
            name: {type: string}
            text: {type: string}
            location: {type: string, description: Lines or page within a document.}
        nearest: {type: [object, "null"], description: "The closest deposit that does not fit, shaped like source."}
        rows: {type: [array, "null"], items: {type: array}, description: The result of a query.}
        explanation: {type: array, items: {type: string}}
        text: {type: string, description: The whole reply.}
        tokens: {type: array, items: {type: integer}}
        finish: {enum: [end_of_text, stop_string, length]}
        exactness: {enum: [portable, pinned, null]}
        logits_sha256: {type: [string, "null"], description: Null if the model did not run.}
        usage: {$ref: "#/components/schemas/Usage"}
        timings: {type: object, additionalProperties: {type: number}}

    Feedback:
      type: object
      required: [id, status, effect]
      properties:
        id: {type: string, description: Of the deposit that changed.}
        status: {enum: [confirmed, rejected]}
        effect: {type: string}

    Task:
      type: object
      description: A record of a task file, with the same aliases. Other fields are ignored.
      properties:
        id: {type: [string, number]}
        question: {type: string}
        answer: {type: [string, number], description: What the program must print.}
        test: {type: string, description: Python that raises if the program is wrong.}
        entry_point: {type: string}
        program: {type: string, description: A ready candidate.}

    Learned:
      type: object
      required: [id, status, usage]
      properties:
        id: {type: string}
        status: {enum: [deposited, known, rejected, unsolved, unverifiable]}
        entry: {type: string, description: The deposit's id.}
        rung: {type: string, description: What solved it.}
        reason: {type: string}
        usage: {$ref: "#/components/schemas/Usage"}

    Added:
      type: object
      required: [id, name, status, passages, usage]
      properties:
        id: {type: [string, "null"]}
        name: {type: string}
        status: {enum: [added, updated, unchanged, skipped]}
        reason: {type: string, description: Why it or some of its pages were skipped.}
        passages: {type: integer}
        usage: {$ref: "#/components/schemas/Usage"}

    Entry:
      type: object
      required: [id, kind, title, updated_ms]
      properties:
        id: {type: string}
        kind: {enum: [solution, document]}
        title: {type: string}
        updated_ms: {type: integer, description: Since 1970.}

    Status:
      type: object
      required: [model, exactness, allow_code, budget, state_bytes, requests, hits, grafted_tokens, computed_tokens, knowledge]
      properties:
        model: {type: string}
        exactness: {enum: [portable, pinned]}
        allow_code: {type: boolean}
        use_cache: {type: boolean, description: False under --no-cache.}
        budget: {type: integer}
        state_bytes: {type: integer}
        requests: {type: integer}
        hits: {type: integer, description: Requests that grafted anything.}
        grafted_tokens: {type: integer}
        computed_tokens: {type: integer}
        knowledge: {type: object, additionalProperties: {type: integer}, description: The ledger.}
