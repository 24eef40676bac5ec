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
                today: {type: string, format: date, description: The day from which "last month" is reckoned.}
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

  /v1/call:
    post:
      operationId: call
      summary: Run a deposit on named values, with no search and no model
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [id]
              additionalProperties: false
              properties:
                id: {type: string}
                arguments: {type: object, description: 'A value for each parameter. A text is read as in a question: "12 lb".'}
                today: {type: string, format: date, description: The day from which "last month" is reckoned.}
      responses:
        "200":
          description: As from /v1/ask.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Answer"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/eval:
    post:
      operationId: eval
      summary: Count the right, wrong and declined answers to questions whose answers you know
      description: A task with no answer must be declined. Nothing is recorded.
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
                today: {type: string, format: date, description: The day from which "last month" is reckoned.}
      responses:
        "200":
          description: The counts.
          content:
            application/json:
              schema:
                type: object
                required: [right, wrong, declined, wrong_answers, missed]
                properties:
                  right: {type: integer}
                  wrong: {type: integer}
                  declined: {type: integer}
                  wrong_answers: {type: array, items: {type: object}}
                  missed: {type: array, items: {type: object}, description: Those of the declined that have an answer.}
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
                        caution: {type: string, description: Why a passage may not be what its file says now.}
        default: {$ref: "#/components/responses/Error"}

  /v1/confirm:
    post:
      operationId: confirm
      summary: Vouch for an answer, a text, a program or a wording
      description: It needs `question` or `id`. With an asker's key it only proposes, for review.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              examples: [{question: "When is the office open?"}]
              properties:
                question: {type: string, description: "Its last answer is meant. Beside `id`, the question to keep that under."}
                id: {type: string, description: "Of an answer, or of an item in review."}
                answer: {type: string, description: This text answers the question.}
                program: {type: string, description: This Python computes the answer. It needs --allow-code.}
                as: {type: string, description: The question is another wording of this deposit.}
      responses:
        "200": {$ref: "#/components/responses/Feedback"}
        default: {$ref: "#/components/responses/Error"}

  /v1/reject:
    post:
      operationId: reject
      summary: Stop a deposit from answering a question, or dismiss an item in review
      description: It needs `question` or `id`, and a curator's key.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              examples: [{question: "When is the office open?"}]
              properties:
                question: {type: string}
                id: {type: string, description: "Of an answer, or of an item in review."}
                as: {type: string, description: The deposit; by default the one that answered last.}
      responses:
        "200": {$ref: "#/components/responses/Feedback"}
        default: {$ref: "#/components/responses/Error"}

  /v1/review:
    get:
      operationId: review
      summary: What waits for a curator, the most asked first
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200": {$ref: "#/components/responses/Review"}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: solveReview
      summary: The same, after the teacher or the model has proposed answers
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                solve: {type: boolean, default: false}
                id: {type: string, description: Solve this item alone.}
                limit: {type: integer, minimum: 1, maximum: 1000, default: 100}
      responses:
        "200": {$ref: "#/components/responses/Review"}
        default: {$ref: "#/components/responses/Error"}

  /v1/history:
    get:
      operationId: history
      summary: Changes to the knowledge, newest first
      parameters:
        - {name: id, in: query, schema: {type: string}, description: "Of one entry, which may also follow the path."}
        - {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 1000}}
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [data, has_more]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Change"}}
                  has_more: {type: boolean}
        default: {$ref: "#/components/responses/Error"}

  /v1/undo:
    post:
      operationId: undo
      summary: Take a change back, by a further one
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [change]
              additionalProperties: false
              properties:
                change: {type: string}
      responses:
        "200":
          description: The further change.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Change"}}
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
                lazy: {type: boolean, default: true, description: Compute state on first use.}
                eager: {type: boolean, default: false, description: Compute it at once.}
                confirmed: {type: boolean, default: false, description: You vouch for each answer or program.}
                samples: {type: integer, minimum: 0, maximum: 64, description: Most sampled tries.}
                token_budget: {type: integer, minimum: 1, description: Most tokens to decode for a task.}
                reasoning: {enum: [auto, "on", "off"], default: auto, description: Whether the solver thinks first.}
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
      summary: Add a document
      parameters:
        - name: name
          in: query
          required: true
          description: A label, never opened as a path. Its extension gives the document's type.
          schema: {type: string}
        - {name: lazy, in: query, schema: {type: boolean, default: true}}
        - {name: eager, in: query, schema: {type: boolean, default: false}}
        - name: replace
          in: query
          description: Replace the document of this name. Otherwise both stay, and `reason` says so.
          schema: {type: boolean, default: false}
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
            schema: {$ref: "#/components/schemas/ChatRequest"}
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
          application/json:
            schema:
              type: object
              allOf: [{$ref: "#/components/schemas/Settings"}, {$ref: "#/components/schemas/MessagesPrompt"}]
              properties:
                max_tokens: {type: integer, minimum: 0}
                stop_sequences: {$ref: "#/components/schemas/Strings"}
                stream: {type: boolean}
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
          application/json: {schema: {$ref: "#/components/schemas/MessagesPrompt"}}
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
          application/json: {schema: {$ref: "#/components/schemas/ResponseRequest"}}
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
          application/json:
            schema:
              type: object
              required: [input]
              properties:
                model: {type: string}
                input: {type: [string, array], items: {type: string}, maxItems: 2048}
                input_type: {enum: [passage, query]}
                encoding_format: {enum: [float, base64]}
      responses:
        "200":
          description: The reply, in its maker's shape.
          content:
            application/json: {schema: {type: object}}
        default: {$ref: "#/components/responses/Error"}

  /v1/rerank:
    post:
      operationId: rerank
      summary: How well each text answers a query, as in llama-server
      description: >-
        The server's reranker answers to any model's name. With `texts` in place of `documents`,
        the reply is the bare list, with `score` for `relevance_score`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [query]
              properties:
                model: {type: string}
                query: {type: string}
                documents: {type: array, items: {type: string}, maxItems: 2048}
                texts: {type: array, items: {type: string}, maxItems: 2048}
                top_n: {type: integer, minimum: 1}
                return_documents: {type: boolean}
      responses:
        "200":
          description: "`results`, best first, each with `index` and `relevance_score`."
          content:
            application/json: {schema: {type: [object, array]}}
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
              allOf: [{$ref: "#/components/schemas/Generation"}]
              required: [prompt]
              properties:
                prompt: {type: [string, array], description: "A text, token ids, or an array of either."}
                echo: {type: boolean}
                logprobs: {type: [integer, boolean], minimum: 0, maximum: 20}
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
                model: {type: string}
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
                model: {type: string}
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
    key:
      type: http
      scheme: bearer
      description: It selects the tenant. A server with no key answers only the user who started it.

  responses:
    Feedback:
      description: What changed.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Feedback"}}
    Review:
      description: The items. /v1/confirm takes an item's answer, and /v1/reject drops it.
      content:
        application/json:
          schema:
            type: object
            required: [data]
            properties:
              data: {type: array, items: {$ref: "#/components/schemas/ReviewItem"}}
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
    Strings: {type: [string, array], items: {type: string}, maxItems: 64}

    Settings:
      type: object
      description: What each route that generates takes, by llama-server's names.
      properties:
        model: {type: string}
        temperature: {type: number, minimum: 0, maximum: 100}
        top_k: {type: integer, minimum: -1}
        top_p: {type: number, minimum: 0, maximum: 1}
        min_p: {type: number, minimum: 0, maximum: 1}
        repeat_penalty: {type: number, minimum: 0.01, maximum: 100}
        repetition_penalty: {type: number, minimum: 0.01, maximum: 100}
        frequency_penalty: {type: number, minimum: -100, maximum: 100}
        presence_penalty: {type: number, minimum: -100, maximum: 100}
        repeat_last_n: {type: integer, minimum: -1}
        dry_multiplier: {type: number, minimum: 0, maximum: 100}
        dry_base: {type: number, minimum: 0, maximum: 100}
        dry_allowed_length: {type: integer, minimum: 0}
        dry_penalty_last_n: {type: integer, minimum: -1}
        dry_sequence_breakers: {$ref: "#/components/schemas/Strings"}
        seed: {type: integer}
        logit_bias: {type: [object, array], description: "{ID: bias} or [[ID, bias]]. False bans a token."}
        ignore_eos: {type: boolean}
        cache_prompt: {type: boolean, default: true}
        cache_salt: {type: string}

    Generation:
      type: object
      description: What chat and text completions share.
      allOf: [{$ref: "#/components/schemas/Settings"}]
      properties:
        max_tokens: {type: integer, minimum: -1}
        max_completion_tokens: {type: integer, minimum: -1}
        n_predict: {type: integer, minimum: -1}
        n: {type: integer, minimum: 1, maximum: 128}
        stop: {$ref: "#/components/schemas/Strings"}
        grammar: {type: string}
        json_schema: {type: object}
        response_format:
          anyOf:
            - {type: object, properties: {type: {enum: [text]}}}
            - {type: object, required: [type], properties: {type: {enum: [json_object]}, schema: {type: object}}}
            - type: object
              required: [type, json_schema]
              properties:
                type: {enum: [json_schema]}
                json_schema: {type: object, required: [schema], properties: {schema: {type: object}}}
        stream: {type: boolean}
        stream_options: {type: object, properties: {include_usage: {type: boolean}}}
        timings_per_token: {type: boolean}
        return_progress: {type: boolean}

    TextPart:
      type: object
      required: [type, text]
      properties: {type: {enum: [text]}, text: {type: string}}

    ChatRequest:
      type: object
      allOf: [{$ref: "#/components/schemas/Generation"}]
      required: [messages]
      properties:
        messages:
          type: array
          minItems: 1
          items:
            type: object
            required: [role]
            examples: [{role: user, content: Hello}]
            properties:
              role: {enum: [user, assistant, system, developer, tool]}
              content: {type: [string, array], items: {$ref: "#/components/schemas/TextPart"}}
              reasoning_content: {type: string}
              name: {type: string}
              tool_call_id: {type: string}
              tool_calls:
                type: array
                items:
                  type: object
                  required: [function]
                  properties:
                    id: {type: string}
                    type: {enum: [function]}
                    function:
                      type: object
                      required: [name]
                      properties: {name: {type: string}, arguments: {type: [string, object]}}
        tools:
          type: array
          items:
            type: object
            required: [function]
            properties: {type: {enum: [function]}, function: {$ref: "#/components/schemas/Function"}}
        tool_choice:
          anyOf:
            - {enum: [auto, none, required]}
            - type: object
              required: [function]
              properties:
                type: {enum: [function]}
                function: {type: object, required: [name], properties: {name: {type: string}}}
        parallel_tool_calls: {type: boolean, default: true}
        logprobs: {type: boolean}
        top_logprobs: {type: integer, minimum: 0, maximum: 20}
        chat_template_kwargs: {type: object}
        add_generation_prompt: {type: boolean, default: true}
        reasoning_effort: {type: string}
        reasoning_format: {enum: [auto, deepseek, none]}

    Function:
      type: object
      required: [name]
      properties:
        name: {type: string}
        description: {type: string}
        parameters: {type: object}
        strict: {type: boolean}

    MessagesPrompt:
      type: object
      required: [messages]
      properties:
        model: {type: string}
        system: {type: [string, array], items: {$ref: "#/components/schemas/TextPart"}}
        messages:
          type: array
          minItems: 1
          items:
            type: object
            required: [role, content]
            properties:
              role: {enum: [user, assistant, system]}
              content: {type: [string, array], items: {$ref: "#/components/schemas/MessageBlock"}}
        tools:
          type: array
          items:
            type: object
            examples: [{name: weather, input_schema: {type: object}}]
            properties:
              type: {type: string, description: "Absent, or one of Anthropic's, such as bash_20250124."}
              name: {type: string}
              description: {type: string}
              input_schema: {type: object}
              strict: {type: boolean}
              defer_loading: {type: boolean}
        tool_choice:
          anyOf:
            - type: object
              properties: {type: {enum: [auto, any, none]}, disable_parallel_tool_use: {type: boolean}}
            - {type: object, required: [type, name], properties: {type: {enum: [tool]}, name: {type: string}}}
        thinking: {type: object, properties: {type: {enum: [disabled, enabled, adaptive]}}}
        output_config:
          type: object
          properties: {effort: {type: string}, format: {$ref: "#/components/schemas/SchemaFormat"}}
        output_format: {$ref: "#/components/schemas/SchemaFormat"}
        chat_template_kwargs: {type: object}

    MessageBlock:
      anyOf:
        - {$ref: "#/components/schemas/TextPart"}
        - {type: object, required: [type, thinking], properties: {type: {enum: [thinking]}, thinking: {type: string}}}
        - {type: object, required: [type, tool_name], properties: {type: {enum: [tool_reference]}, tool_name: {type: string}}}
        - type: object
          required: [type, source]
          properties:
            type: {enum: [document]}
            source: {type: object, required: [type, data], properties: {type: {enum: [text]}, data: {type: string}}}
        - type: object
          required: [type, id, name]
          properties: {type: {enum: [tool_use]}, id: {type: string}, name: {type: string}, input: {type: object}}
        - type: object
          required: [type, tool_use_id]
          properties:
            type: {enum: [tool_result]}
            tool_use_id: {type: string}
            content: {type: [string, array], items: {$ref: "#/components/schemas/TextPart"}}
            is_error: {type: boolean}

    SchemaFormat:
      type: object
      required: [type, schema]
      properties: {type: {enum: [json_schema]}, schema: {type: object}}

    ResponseRequest:
      type: object
      allOf: [{$ref: "#/components/schemas/Settings"}]
      required: [input]
      properties:
        instructions: {type: string}
        input: {type: [string, array], items: {$ref: "#/components/schemas/ResponseItem"}}
        tools: {type: array, items: {$ref: "#/components/schemas/ResponseTool"}}
        tool_choice:
          anyOf:
            - {enum: [auto, none, required]}
            - {type: object, required: [type], properties: {type: {enum: [shell, apply_patch]}}}
            - type: object
              required: [name]
              properties: {type: {enum: [function, custom]}, name: {type: string}, namespace: {type: string}}
        parallel_tool_calls: {type: boolean, default: true}
        reasoning: {type: object, properties: {effort: {type: string}}}
        text:
          type: object
          properties:
            format:
              anyOf:
                - {type: object, properties: {type: {enum: [text, json_object]}}}
                - {$ref: "#/components/schemas/SchemaFormat"}
        chat_template_kwargs: {type: object}
        max_output_tokens: {type: integer, minimum: 0}
        stop: {$ref: "#/components/schemas/Strings"}
        stream: {type: boolean}

    ResponseText:
      type: [string, array]
      items:
        type: object
        required: [type, text]
        properties:
          type: {enum: [input_text, output_text, reasoning_text, summary_text]}
          text: {type: string}

    ResponseItem:
      anyOf:
        - type: object
          required: [role, content]
          properties:
            type: {enum: [message]}
            role: {enum: [user, assistant, system, developer]}
            content: {$ref: "#/components/schemas/ResponseText"}
        - type: object
          required: [type]
          properties:
            type: {enum: [reasoning]}
            content: {$ref: "#/components/schemas/ResponseText"}
            summary: {$ref: "#/components/schemas/ResponseText"}
        - type: object
          required: [type, call_id, name]
          properties:
            type: {enum: [function_call]}
            call_id: {type: string}
            name: {type: string}
            namespace: {type: string}
            arguments: {type: string}
        - type: object
          required: [type, call_id, name, input]
          properties: {type: {enum: [custom_tool_call]}, call_id: {type: string}, name: {type: string}, input: {type: string}}
        - type: object
          required: [type, call_id]
          properties:
            type: {enum: [function_call_output, custom_tool_call_output]}
            call_id: {type: string}
            output: {$ref: "#/components/schemas/ResponseText"}
        - type: object
          required: [type, call_id]
          properties: {type: {enum: [shell_call, local_shell_call]}, call_id: {type: string}, action: {type: object}}
        - type: object
          required: [type, call_id]
          properties: {type: {enum: [apply_patch_call]}, call_id: {type: string}, operation: {type: object}}
        - type: object
          required: [type]
          examples: [{type: shell_call_output, call_id: call_1}]
          properties:
            type: {enum: [shell_call_output, local_shell_call_output, apply_patch_call_output]}
            call_id: {type: string}
            status: {type: string}
            output: {type: [string, array]}

    ResponseTool:
      anyOf:
        - type: object
          allOf: [{$ref: "#/components/schemas/Function"}]
          required: [type]
          properties: {type: {enum: [function]}}
        - type: object
          required: [type, name]
          properties:
            type: {enum: [custom]}
            name: {type: string}
            description: {type: string}
            format: {type: object, properties: {definition: {type: string}}}
        - type: object
          required: [type, name]
          properties: {type: {enum: [namespace]}, name: {type: string}, tools: {type: array, items: {type: object}}}
        - type: object
          required: [type]
          properties:
            type: {enum: [shell, local_shell, apply_patch]}
            environment: {type: object, properties: {type: {enum: [local]}}}

    Usage:
      type: object
      required: [prompt_tokens, grafted_tokens, computed_tokens, decoded_tokens, drafted_tokens]
      properties:
        prompt_tokens: {type: integer}
        grafted_tokens: {type: integer}
        computed_tokens: {type: integer, description: Prompt tokens that went through the model.}
        decoded_tokens: {type: integer}
        drafted_tokens: {type: integer, description: Decoded tokens that were drafted and accepted.}

    Answer:
      type: object
      required: [answer, basis, verified, source, explanation, text, tokens, logits_sha256, usage, timings]
      properties:
        id: {type: [string, "null"], description: "For /v1/confirm and /v1/reject; null under --no-cache."}
        answer: {type: [string, "null"]}
        caution: {type: [string, "null"], description: Why a deposit's label does not hold for it.}
        needs_a_question: {type: boolean, description: To be confirmed; its own refers to earlier turns.}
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
            location: {type: string, description: "Lines, page or slide within a document."}
            quote: {type: string, description: "The sentences that support the answer, exactly as in text."}
            caution: {type: string, description: Why a passage may not be what its file says now.}
            attested_by: {$ref: "#/components/schemas/Attester"}
            by: {type: [string, "null"], description: The name.}
        quote: {type: [string, "null"], description: That of source.}
        sources: {type: array, items: {type: object}, description: "Every passage that is quoted, each shaped like source."}
        nearest: {type: [object, "null"], description: "The closest deposit that does not fit, shaped like source."}
        restated: {type: [string, "null"], description: The question that the deposit really answered.}
        arguments: {type: [object, "null"], description: The values that were bound.}
        missing: {type: [array, "null"], items: {type: string}, description: The parameters that nearest still needs.}
        tests: {type: [string, "null"], description: Those that a deposited function passed.}
        rows: {type: [array, "null"], items: {type: array}, description: The result of a query.}
        columns: {type: [array, "null"], items: {type: string}}
        notes: {type: [array, "null"], items: {type: string}, description: On rows and cells of a file that the query did not count.}
        explanation: {type: array, items: {type: string}}
        text: {type: string, description: The whole reply.}
        reasoning: {type: [string, "null"], description: A reasoning model's thoughts.}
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
        id: {type: string, description: "Of the deposit that changed, or of the item in review."}
        status: {enum: [confirmed, rejected, proposed]}
        effect: {type: string}

    Attester: {enum: [person, check, teacher, agent, import, null], description: Null for a document.}

    ReviewItem:
      type: object
      required: [id, why, question, answer, asked]
      properties:
        id: {type: string}
        why: {enum: [unanswered, guessed, proposed, conflict]}
        question: {type: string}
        answer: {type: [string, "null"]}
        asked: {type: integer, description: How often it and the questions like it were.}
        like: {type: array, items: {type: string}}
        code: {type: [string, "null"], description: The program or query that gave the answer.}
        entry: {type: [string, "null"], description: "The deposit that it concerns, or the nearest."}
        note: {type: [string, "null"], description: What the answer conflicts with or corrects.}
        needs_a_question: {type: boolean}
        attested_by: {$ref: "#/components/schemas/Attester"}
        by: {type: [string, "null"], description: The name.}

    Change:
      type: object
      required: [change, entry, action, by, at, before, after]
      properties:
        change: {type: string}
        entry: {type: string}
        action: {type: string}
        by: {type: [string, "null"], description: Null for what an earlier release stored.}
        at: {type: string, format: date-time}
        question: {type: [string, "null"]}
        before: {type: [string, "null"]}
        after: {type: [string, "null"]}
        code_before: {type: [string, "null"]}
        code_after: {type: [string, "null"]}
        can_undo: {type: boolean}

    Task:
      type: object
      description: A record of a task file, with the same aliases. Other fields are ignored.
      examples: [{question: "What is 6 times 7?"}]
      properties:
        id: {type: [string, number]}
        question: {type: string}
        answer: {type: [string, number, boolean], description: What the program must print.}
        test: {type: [string, array], items: {type: string}, description: "Python that raises if the program is wrong, or its lines."}
        entry_point: {type: string}
        program: {type: string, description: A ready candidate.}
        sql: {type: string, description: A ready query.}
        arguments: {type: object, description: "Values by name, for the {holes} of the question."}
        parameters: {type: object, description: A JSON schema for any of the arguments.}

    Learned:
      type: object
      required: [id, status, usage]
      properties:
        id: {type: string}
        status: {enum: [deposited, known, rejected, unsolved, unverifiable]}
        entry: {type: string, description: The deposit's id.}
        rung: {type: string, description: What solved it.}
        template: {type: string, description: The question with each parameter's name in braces.}
        arguments: {type: object}
        answer: {type: string}
        doubts: {type: array, items: {type: string}, description: Why some values are not parameters.}
        reason: {type: string}
        attempt:
          type: object
          description: The solver's best try, if it made no deposit.
          properties:
            answer: {type: [string, "null"]}
            program: {type: [string, "null"]}
            failure: {type: [string, "null"]}
        proposal: {type: string, description: The item in review on whose answer programs agreed.}
        teacher_failed: {type: boolean, description: Its server gave no reply.}
        usage: {$ref: "#/components/schemas/Usage"}

    Added:
      type: object
      required: [id, name, status, passages, usage]
      properties:
        id: {type: [string, "null"]}
        name: {type: string}
        status: {enum: [added, updated, unchanged, skipped]}
        reason: {type: string, description: Why it or some of its pages were skipped.}
        notes: {type: array, items: {type: string}, description: How its tables are read for queries.}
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
        uses: {type: integer, description: Questions that it has answered in this store.}
        attested_by: {$ref: "#/components/schemas/Attester"}
        by: {type: [string, "null"], description: The name.}

    Status:
      type: object
      required: [model, exactness, allow_code, budget, state_bytes, requests, hits, grafted_tokens, computed_tokens, knowledge]
      properties:
        model: {type: string}
        exactness: {enum: [portable, pinned]}
        allow_code: {type: boolean}
        use_cache: {type: boolean, description: False under --no-cache.}
        by: {type: string, description: The caller's name.}
        role: {enum: [curate, ask]}
        questions: {type: object, additionalProperties: {type: integer}, description: "How many were asked, by basis."}
        weeks: {type: array, items: {type: object}, description: "Each has its Monday as week, asked and from_library."}
        uses: {type: object, additionalProperties: {type: integer}, description: "Of the 1,000 most used entries, by id."}
        budget: {type: integer}
        state_bytes: {type: integer}
        prompts_wiped_ms: {type: integer, description: "When `gc --prompts` last ran, since 1970; or 0."}
        requests: {type: integer}
        hits: {type: integer, description: Requests that grafted anything.}
        grafted_tokens: {type: integer}
        computed_tokens: {type: integer}
        knowledge: {type: object, additionalProperties: {type: integer}, description: The ledger.}
