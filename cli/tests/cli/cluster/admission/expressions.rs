//! CEL and Kubernetes' libraries.

use serde_json::json;

use super::{assert_agreement, bound_policy, install, named, sample, table};

const OBJECT: &str = "metadata: {annotations: {example.test/a: b}}, spec: {template: {spec: {hostNetwork: false, containers: [
    {name: web, image: 'web:1', args: [b, a], resources: {limits: {cpu: 0.5, memory: 1024Mi}}, ports: [{containerPort: 80}]},
    {name: side, image: side}]}}}";

/// `$C` is the list of containers.
const EXPRESSIONS: &str = r#"
+ object.spec.replicas == 1 && object.spec.strategy.rollingUpdate.maxSurge == '25%'
+ !has(object.spec.template.spec.hostNetwork) && has($C[1].resources)
+ $C.map(c, c.imagePullPolicy) == ['IfNotPresent', 'Always']
+ $C[0].resources.limits == {'cpu': '500m', 'memory': '1Gi'} && {'cpu': '500m', 'memory': '1Gi'} == $C[0].resources.limits
+ ['b', 'a'] == $C[0].args && $C[0].args != ['a', 'b'] && $C[0].args in [['b', 'a']]
+ 'example.test/a' in object.metadata.annotations && object.metadata.namespace == 'default'
+ object.?spec.?paused.orValue(true) && object.metadata.annotations[?'x'] == optional.none()
+ $C[0].?args.optMap(a, size(a)).value() == 2 && optional.ofNonZeroValue($C[1].resources) == optional.none()
+ ($C + $C).size() == 4 && $C.filter(c, has(c.args)).size() == 1 && $C.exists_one(c, c.name == 'web')
+ $C.all(i, c, i == 0 || c.name == 'side') && object.metadata.annotations.exists(k, v, v == 'b')
+ $C.transformList(i, c, c.name) == ['web', 'side'] && $C.transformMap(i, c, c.name)[1] == 'side'
+ oldObject == null && request.operation == 'CREATE' && request.namespace == 'default' && request.name == object.metadata.name
+ request.resource.resource == 'deployments' && request.kind.group == 'apps' && request.kind.kind == 'Deployment'
+ object.spec.replicas < 1.5 && object.spec.replicas == 1.0 && type(object.spec.replicas) == int && type($C) == list
+ object != null && object.spec != null && $C != null && object.spec != $C
+ object.spec.nothing == 1 || true
- object.spec.nothing == 1
- object.spec.nothing == 1 || false
- $C[2].name == 'a'
- 1 / (object.spec.replicas - 1) == 0
- 9223372036854775807 + object.spec.replicas > 0
- int($C[0].name) == 1
- $C.all(c, has(c.resources.limits))
+ 'a,b'.split(',') == ['a', 'b'] && ['a', 'b'].join('-') == 'a-b' && ['a'].join() == 'a' && ' A '.trim().lowerAscii() == 'a'
+ 'aaa'.replace('a', 'b', 2) == 'bba' && 'ab'.replace('', '-') == '-a-b-' && 'héllo'.substring(1, 3) == 'él' && size('é') == 1
+ '%s has %d'.format(['a', 2]) == 'a has 2' && strings.quote('a') == '"a"' && 'abc'.indexOf('c') == 2 && 'abc'.charAt(1) == 'b'
+ '%s'.format([$C[0].args]) == '["b", "a"]' || '%s'.format([$C[0].args]) == '[b, a]'
+ 'a12b3'.find('[0-9]+') == '12' && 'a'.find('b') == '' && 'a1b2c3'.findAll('\\d', 2) == ['1', '2'] && 'a1b2'.findAll('\\d').size() == 2
+ 'web:1'.matches('^[^:]+:\\d+$') && !'é'.matches('^\\w$') && 'a{b'.matches('a{b') && 'A'.matches('(?i)a')
- 'a'.matches($C[0].name + '(')
+ [1, 2, 2].isSorted() && !$C[0].args.isSorted() && [1, 2].sum() == 3 && [1.5, 1.0].sum() == 2.5 && $C[0].args.min() == 'a' && [1, 3].max() == 3
+ [1, 2, 1].indexOf(1) == 0 && [1, 2, 1].lastIndexOf(1) == 2 && [1].indexOf(2) == -1
- $C[0].args.filter(a, false).min() == 'a'
+ sets.contains($C[0].args, ['a']) && sets.equivalent($C[0].args, ['a', 'b', 'a']) && !sets.intersects($C[0].args, ['c'])
+ [1, 2].first() == optional.of(1) && [1, 2].last().value() == 2 && [optional.of(1), optional.none()].unwrapOpt() == [1]
+ quantity($C[0].resources.limits.memory).isGreaterThan(quantity('1G')) && quantity('1k') == quantity('1000') && quantity('1').compareTo(quantity('2')) == -1
+ quantity('1Ki').add(1).sub(quantity('25')).asInteger() == 1000 && !quantity('500m').isInteger() && quantity('500m').asApproximateFloat() == 0.5
+ isQuantity('1.5Gi') && !isQuantity('2GB') && !isQuantity('') && quantity('-1').isLessThan(quantity('0'))
- quantity($C[0].name).isInteger()
- quantity('500m').asInteger() == 0
+ isURL('https://a.test:80/p') && isURL('/p') && !isURL('a.test/p') && !isURL('https://a:b:c/') && !isURL('')
+ url('https://a.test:80/a b?k=1&k=2&e').getHost() == 'a.test:80' && url('https://[::1]:80/').getHostname() == '::1' && url('/p').getScheme() == ''
+ url('https://a.test/a b/').getEscapedPath() == '/a%20b/' && url('https://a.test:80').getPort() == '80' && url('https://a.test').getPort() == ''
+ url('https://a.test/?k=1&k=a+b&e').getQuery() == {'k': ['1', 'a b'], 'e': ['']}
- url($C[0].name).getHost() == ''
+ isIP('::1') && !isIP('1.2.3.04') && ip('10.0.0.1').family() == 4 && cidr('10.0.0.0/8').containsIP('10.1.0.1') && ip.isCanonical('::1')
+ cidr('10.0.0.1/8').masked() == cidr('10.0.0.0/8') && cidr('10.0.0.0/8').prefixLength() == 8 && string(ip('::1')) == '::1'
+ isSemver('1.2.3-a+b') && !isSemver('v1.2') && isSemver('v1.02', true) && semver('v01.2', true) == semver('1.2.0')
+ semver('1.10.0').isGreaterThan(semver('1.9.0')) && semver('1.0.0-a').isLessThan(semver('1.0.0')) && semver('1.2.3').minor() == 2
+ !format.dns1123Label().validate('a-1').hasValue() && format.dns1035Label().validate('1a').hasValue() && format.labelValue().validate('a b').hasValue()
+ !format.dns1123SubdomainPrefix().validate('a.b-').hasValue() && format.named('qualifiedName').value().validate('a/b/c').hasValue() && !format.named('x').hasValue()
+ !format.uuid().validate('123e4567-e89b-12d3-a456-426614174000').hasValue() && format.uuid().validate('123').hasValue() && format.byte().validate('!').hasValue()
+ !format.date().validate('2020-02-29').hasValue() && format.date().validate('2021-02-29').hasValue() && !format.datetime().validate('2020-01-01T00:00:00Z').hasValue()
+ duration('1h30m') > duration('5399s') && timestamp('2020-01-01T00:00:00Z') + duration('24h') == timestamp('2020-01-02T00:00:00Z')
? authorizer.group('').resource('pods').check('create').allowed()
? request.userInfo.username == 'admin'
? object.metadata.uid != ''
? namespaceObject.metadata.name == 'default'
? [[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]].all(l, l.all(a, l.all(b, l.all(c, l.all(d, l.all(e, l.all(f, a + b + c + d + e + f >= 0)))))))
+ request.userInfo.username == 'nobody' || object.spec.replicas == 1
"#;

#[test]
#[ignore = "needs kube-apiserver"]
fn an_expression_gives_what_it_gives_on_the_server() {
    let mut policies = Vec::new();
    let mut cases = Vec::new();
    for (at, (expected, line, [expression])) in table(EXPRESSIONS).into_iter().enumerate() {
        let name = format!("expression-{at}");
        let expression = expression.replace("$C", "object.spec.template.spec.containers");
        policies.extend(bound_policy(
            &name,
            &json!({"validations": [{"expression": expression}]}),
            &json!({}),
        ));
        cases.push((expected, line, named(&name, sample("Deployment", OBJECT))));
    }
    install("expression", &policies);
    assert_agreement(&cases, &policies);
}
