[(binary_operator) (boolean_operator) (comparison_operator) (augmented_assignment)] @operation
[(not_operator) (unary_operator)] @unary
(if_statement condition: (_) @condition) @branch
(elif_clause condition: (_) @condition) @branch
(while_statement condition: (_) @condition)
(if_clause (_) @condition)
(conditional_expression . (_) . (_) @condition) @branch
(case_clause (case_pattern) @case) @branch
[(list) (tuple) (set) (dictionary)] @collection
(parameters) @parameters
(except_clause) @handler
[(argument_list) (tuple) (expression_list) (pattern_list) (tuple_pattern) (slice) (conditional_expression)] @list
(subscript subscript: (_) subscript: (_)) @list
(call function: (_) @callee) @call
(attribute attribute: (_) @member) @access
(keyword_argument name: (_) @label)
(function_definition name: (_) @label)
(type) @label
[(parameters) (lambda_parameters) (as_pattern_target)] @binding
(assignment left: [(identifier) (pattern_list) (tuple_pattern)] @binding)
(for_statement left: (_) @binding right: (_) @iterable)
(for_in_clause left: (_) @binding right: (_) @iterable)
(named_expression name: (_) @binding)
(assignment right: (_) @value) @assignment @definition
(augmented_assignment right: (_) @value) @definition
(argument_list (expression) @value)
(keyword_argument value: (_) @value)
(pair value: (_) @value)
(comparison_operator (_) @value)
(binary_operator (_) @value)
(subscript subscript: (expression) @index)
(slice (_) @index)
(call function: (identifier) @_name arguments: (argument_list (expression) @index) (#eq? @_name "range"))
(return_statement (_) @result)
(return_statement (expression_list (_) @value))
(yield (_) @result)
(lambda body: (_) @result)
(list_comprehension body: (_) @value)
(generator_expression body: (_) @value)
[(integer) (float)] @number
(string) @text
(block) @block
[(for_statement) (while_statement)] @loop
(block (_) @statement)
(module [(expression_statement) (if_statement) (for_statement) (while_statement) (try_statement) (with_statement)] @statement)
