package mask

import (
	"bytes"

	"github.com/mcpgateway/mcp-gateway/rawjson"
)

// A keyKind is what a key's name says about its value.
type keyKind uint8

const (
	plainKey  keyKind = iota
	secretKey         // hidden whatever its form
	vagueKey          // a secret to some tools and a name to others
	serialKey         // holds digits that may look personal by chance
)

// The lists hold folded names.
var (
	secretParts = byFirstByte("password", "passwd", "passphrase", "secret", "credential", "apikey", "accesskey", "privatekey",
		"authorization", "cookie", "密码", "口令", "密钥", "秘钥", "令牌", "手机", "电话", "身份证", "银行卡", "邮箱")
	secretEnds = []string{"token", "accesstokens", "pwd", "jwt", "bearer", "signingkey", "encryptionkey", "sessionkey", "licensekey",
		"masterkey", "sshkey", "appkey", "authkey", "accountkey", "clientkey", "subscriptionkey", "connectionstring",
		"phone", "phoneno", "phonenumber", "mobile", "mobileno", "mobilenumber", "email", "emailaddress",
		"idcard", "idcardno", "idcardnumber", "cardnumber", "cardno", "creditcard", "passportno", "passportnumber"}
	secretEndsByLast = byLastByte(secretEnds)
)

func byFirstByte(words ...string) (table [256][]string) {
	for _, w := range words {
		table[w[0]] = append(table[w[0]], w)
	}
	return table
}

func byLastByte(words []string) (table [256][]string) {
	for _, w := range words {
		table[w[len(w)-1]] = append(table[w[len(w)-1]], w)
	}
	return table
}

// fold makes apiKey, api_key and API-Key the same.
func fold(dst, name []byte) []byte {
	for _, c := range name {
		switch {
		case 'A' <= c && c <= 'Z':
			dst = append(dst, c+'a'-'A')
		case c != '_' && c != '-' && c != '.' && c != ' ':
			dst = append(dst, c)
		}
	}
	return dst
}

func (m *Masker) kindOf(key []byte) keyKind {
	var buffer [maxKey]byte
	name := fold(buffer[:0], key)
	if len(name) == 0 {
		return plainKey
	}
	if m.names[string(name)] {
		return secretKey
	}
	switch string(name) {
	case "pass", "pin", "otp", "cvv", "cvc", "ssn", "tel", "auth", "iban", "idno", "idnumber":
		return secretKey
	case "key", "sig", "signature":
		return vagueKey
	case "pagetoken", "nextpagetoken", "nexttoken", "progresstoken", "continuationtoken":
		return plainKey
	case "order", "orderid", "orderids", "orderno", "ordernumber", "ordersn", "tradeno", "outtradeno", "transactionid",
		"invoiceno", "invoiceid", "trackingno", "trackingnumber", "sku", "amount", "price", "total", "size", "timestamp", "订单号":
		return serialKey
	}
	for _, end := range secretEndsByLast[name[len(name)-1]] {
		if len(name) >= len(end) && string(name[len(name)-len(end):]) == end {
			return secretKey
		}
	}
	for i, c := range name {
		if startsWithAny(name[i:], secretParts[c]) {
			return secretKey
		}
	}
	return plainKey
}

func startsWithAny(text []byte, prefixes []string) bool {
	for _, p := range prefixes {
		if len(text) >= len(p) && string(text[:len(p)]) == p {
			return true
		}
	}
	return false
}

// hides reports whether a value under such a key is hidden.
func (k keyKind) hides(v rawjson.Value) bool {
	if k == vagueKey && v.Kind() == '"' {
		raw := v.Bytes()
		return looksRandom(raw[1:min(len(raw)-1, lookahead)])
	}
	return k == secretKey && v.IsSet()
}

// looksRandom tells a key that opens something from one that names something, such as PROJ-12 or reports/q1.pdf.
func looksRandom(text []byte) bool {
	return len(text) >= 16 && !bytes.ContainsAny(text, " :.") && bytes.ContainsAny(text, "0123456789")
}

func isSerial(v rawjson.Value) bool {
	digits := bytes.Trim(v.Bytes(), `"`)
	return len(digits) <= maxNumber && span(digits, 0, digit) == len(digits)
}
